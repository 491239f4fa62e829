"""Settings for the models of a conversation: the recogniser and the chat model."""

from pydantic import SecretStr

from legato.config.section import Section


class RecognizerSettings(Section):
    type: str = "whisper"
    base_url: str | None = None
    api_key: SecretStr | None = None
    model: str | None = None


class ChatSettings(Section):
    base_url: str | None = None
    api_key: SecretStr | None = None
    model: str | None = None
