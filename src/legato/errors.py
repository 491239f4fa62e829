"""The errors that Legato raises. Each has a `code`, which is the same on the wire."""

from typing import ClassVar


class Error(Exception):
    """The base of Legato's errors. The message is one line that names the cause and the fix."""

    code: ClassVar[str] = "engine_failed"

    def __init__(self, message: str, *, param: str | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.message = message
        #: The option or field at fault, if there is one.
        self.param = param
        #: Seconds after which another try may work, where waiting helps.
        self.retry_after = retry_after


class InvalidRequest(Error):
    """An option, a setting, a file or a message is wrong."""

    code = "invalid_request"


class UnknownVoice(Error):
    """No engine has this voice."""

    code = "unknown_voice"


class TooLarge(Error):
    """The input is over a limit."""

    code = "too_large"


class Overloaded(Error):
    """There is no room for another stream; see `retry_after`."""

    code = "overloaded"


class EngineFailed(Error):
    """A model or a provider could not do its work."""

    code = "engine_failed"


class Unauthorized(Error):
    """The key or token is missing or wrong."""

    code = "unauthorized"
