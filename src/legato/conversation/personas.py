"""Who the user talks to. The settings override the built-in personas, and a request overrides both."""

from legato.config import Settings
from legato.config.conversation import Persona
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
    ),
}


def overlay(persona: Persona, changes: Persona) -> Persona:
    return persona.model_copy(update=changes.model_dump(exclude_none=True))


def all_personas(settings: Settings) -> dict[str, Persona]:
    """Every persona by name, the default one first."""
    personas = dict(_BUILT_IN)
    for name, persona in settings.personas.items():
        personas[name] = overlay(personas.get(name, Persona()), persona)
    default = settings.conversation.persona
    if default not in personas:
        raise InvalidRequest(f"Bad setting conversation.persona: use one of {', '.join(personas)}.")
    return {default: personas[default], **personas}


def apology(settings: Settings, language: str | None, question: str) -> str:
    """What to say when the chat model fails on `question`."""
    if settings.conversation.apology is not None:
        return settings.conversation.apology
    if language.lower().startswith("zh") if language else is_chinese(question):
        return "抱歉，我这边出了点问题。请再说一遍。"
    return "Sorry, something went wrong on my side. Please say that again."
