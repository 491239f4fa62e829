"""What all the conversations of a process share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from legato.chat.base import ChatModel
from legato.config import Settings
from legato.conversation.input.turn_model import TurnModel
from legato.conversation.tools.calls import CallRunner
from legato.recognition.base import Recognizer
from legato.speech.service import SpeechService

if TYPE_CHECKING:
    from legato.conversation.storage.store import Store


@dataclass(frozen=True, slots=True)
class SessionResources:
    settings: Settings
    speech: SpeechService
    recognizer: Recognizer
    turn_model: TurnModel
    chat: ChatModel
    store: "Store"
    calls: CallRunner
