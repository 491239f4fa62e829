"""Who the user talks to. The settings override the built-in personas, and a request overrides both."""

from collections.abc import Sequence

from legato.config import Settings
from legato.config.conversation import ConversationSettings, Persona
from legato.conversation.records import StoredMessage
from legato.conversation.turns.wording import is_chinese
from legato.errors import InvalidRequest

_SPOKEN = "Everything you write is spoken aloud, so use plain sentences without lists, markup or emoji."
_BUILT_IN = {
    "assistant": Persona(
        system=(
            "You are a helpful voice assistant. Answer in one to three short sentences, "
            f"in the language that the user speaks. {_SPOKEN}"
        ),
        greeting="Hello! How can I help you?",
    ),
    "interviewer": Persona(
        system=(
            "You are a friendly, thorough job interviewer. React to the candidate's answer in one short "
            "sentence, then ask exactly one question. Follow up on vague answers, ask for real examples, "
            f"and never answer for the candidate. Use the language that the candidate speaks. {_SPOKEN}"
        ),
        greeting="Welcome, and thanks for joining. To begin, please tell me about yourself.",
        # A candidate stops to think, between sentences too.
        end_of_turn=1.5,
        unfinished_wait=4.0,
    ),
}
#: With no comma, at which live text would be cut, and so miss the cached sentence.
_FILLERS = {
    "de": "Einen Moment bitte.",
    "es": "Un momento.",
    "fr": "Un instant.",
    "it": "Un momento.",
    "ja": "少々お待ちください。",
    "pt": "Um momento.",
}
_RULES = {"end_of_turn", "unfinished_wait", "submit_only"}
_UNHEARD_GREETING = (
    "The user spoke before hearing all of your opening words. If those ask something that the user has not "
    "answered, ask it in your reply. They were:"
)


def overlay(persona: Persona, changes: Persona) -> Persona:
    return persona.model_copy(update=changes.model_dump(exclude_none=True))


def all_personas(settings: Settings) -> dict[str, Persona]:
    """Every persona by name, the default one first."""
    # What the operator has set for all conversations goes before a built-in persona's choice.
    chosen = dict.fromkeys(_RULES & settings.conversation.model_fields_set)
    personas = {name: persona.model_copy(update=chosen) for name, persona in _BUILT_IN.items()}
    for name, persona in settings.personas.items():
        personas[name] = overlay(personas.get(name, Persona()), persona)
    default = settings.conversation.persona
    if default not in personas:
        raise InvalidRequest(f"Bad setting conversation.persona: use one of {', '.join(personas)}.")
    return {default: personas[default], **personas}


def rules(settings: Settings, persona: Persona) -> ConversationSettings:
    """The conversation settings, with the persona's own in place of the server's."""
    return settings.conversation.model_copy(update=persona.model_dump(include=_RULES, exclude_none=True))


def system_prompt(persona: Persona, entries: Sequence[StoredMessage]) -> str | None:
    """The persona's, which also tells of a greeting that the user cut off, until there has been a reply."""
    greeting = (persona.greeting or "").strip()
    turn = next((at for at, entry in enumerate(entries) if entry.role == "user"), 0)
    heard = any(not entry.interrupted for entry in entries[:turn])
    if not greeting or heard or any(entry.role == "assistant" for entry in entries[turn:]):
        return persona.system
    return f"{persona.system or ''}\n\n{_UNHEARD_GREETING} {greeting}".lstrip()


def apology(settings: Settings, language: str | None, question: str) -> str:
    """What to say when the chat model fails on `question`."""
    if settings.conversation.apology is not None:
        return settings.conversation.apology
    if _in_chinese(language, question):
        return "抱歉，我这边出了点问题。请再说一遍。"
    return "Sorry, something went wrong on my side. Please say that again."


def ask_again(settings: Settings, language: str | None, last_said: str) -> str:
    """What to say when the user spoke, but no words were recognised."""
    if settings.conversation.ask_again is not None:
        return settings.conversation.ask_again
    return (
        "抱歉，没听清，请再说一遍。"
        if _in_chinese(language, last_said)
        else "Sorry, could you say that again?"
    )


def filler(settings: Settings, language: str | None, last_said: str) -> str:
    """What to say while a slow tool runs."""
    if settings.conversation.tool_filler is not None:
        return settings.conversation.tool_filler.strip()
    if _in_chinese(language, last_said):
        return "请稍等。"
    own = (language or "en").lower()[:2]
    return _FILLERS.get(own, "Just a moment." if own == "en" else "")


def _in_chinese(language: str | None, text: str) -> bool:
    return language.lower().startswith("zh") if language else is_chinese(text)
