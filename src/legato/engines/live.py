"""Local engines that take less than a sentence: a clause, or words as they are written."""

from abc import abstractmethod
from collections.abc import AsyncGenerator, Callable
from typing import Protocol, TypeVar

from legato.engines.base import Engine, EngineOutput, Phrase

T = TypeVar("T")


class Rest:
    """The sound so far ends between two words, and the next must wait for text: fade and pause here."""


class Feed(Protocol):
    """One growing sentence, and its listener. Used on the event loop only."""

    @property
    def phrase(self) -> Phrase:
        """The settled words and marks so far. The text only grows, by whole words or by marks."""

    @property
    def closed(self) -> bool:
        """The sentence is whole."""

    @property
    def hurried(self) -> bool:
        """The text is live or the listener paced. If not, the sound depends on text and seed alone."""

    @property
    def awaited(self) -> bool:
        """Somebody is waiting for the first sound, which is not so for a file or for the cache."""

    def reserve(self) -> float | None:
        """Seconds until the listener runs dry, counting all that was yielded; None before any sound."""

    def token_gap(self) -> float | None:
        """The recent time between pieces of text; None until two have come."""

    async def changed(self, timeout: float | None = None) -> None:
        """Wait until the text grows or closes, or for `timeout` seconds. May return early."""

    async def run(self, step: Callable[[], T]) -> T:
        """Run one step of inference on a worker, by the listener's deadline."""


class LiveEngine(Engine):
    @abstractmethod
    def speak(self, feed: Feed) -> AsyncGenerator[EngineOutput | Rest, None]:
        """Yield the sentence's sound, each word's times before the word. Replaces `synthesize` in streams."""


class ClauseEngine(Engine):
    """Is given one clause at a time, however deep the listener's reserve."""
