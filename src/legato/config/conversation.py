"""Settings for turn taking, and the personas. Times are seconds."""

from pydantic import Field

from legato.config.section import Section


class InterviewSettings(Section):
    """The JSON-only dialect."""

    #: One WAV for each reply, in place of one for each sentence.
    merged_audio: bool = False
    #: The dialect's clients have a submit button, and would say everything twice if silence ended a turn.
    submit_only: bool = True


class ConversationSettings(Section):
    #: Off, the server only speaks, and loads no recogniser, chat model or database.
    enabled: bool = True
    #: The persona of a conversation that names none.
    persona: str = "assistant"
    #: The silence that ends the user's turn.
    end_of_turn: float = Field(0.4, ge=0.1, le=30)
    #: The same, when the words so far are plainly unfinished.
    unfinished_wait: float = Field(1.5, ge=0.1, le=30)
    #: Only `submit` ends a turn.
    submit_only: bool = False
    #: Ask the chat model before the turn has ended. Turn it off if asking has side effects.
    speculate: bool = True
    #: Ignore the microphone during a reply, and for `half_duplex_tail` after it has been played.
    half_duplex: bool = False
    half_duplex_tail: float = Field(0.8, ge=0, le=30)
    #: The least time between two pieces of reply text.
    reply_interval: float = Field(0.18, ge=0, le=30)
    #: Wait for the whole reply before speaking.
    whole_reply: bool = False
    #: Spoken when the chat model fails; by default in the language of the conversation.
    apology: str | None = None
    #: Make every persona's greeting at start.
    warm_greetings: bool = False
    idle_seconds: float = Field(300.0, gt=0)
    #: How long before the pause the warning comes; at most half of `idle_seconds`.
    idle_warning: float = Field(30.0, gt=0)
    interview: InterviewSettings = InterviewSettings()


class Persona(Section):
    """Whatever is left out comes from the built-in persona of the same name, if there is one."""

    system: str | None = None
    #: Empty for none.
    greeting: str | None = None
    voice: str | None = None
    language: str | None = None
