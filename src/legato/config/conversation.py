"""Settings for turn taking, and the personas."""

from legato.config.section import Section


class ConversationSettings(Section):
    half_duplex: bool = False


class Persona(Section):
    system: str | None = None
    greeting: str | None = None
    voice: str | None = None
    language: str | None = None
