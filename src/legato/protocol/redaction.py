"""Keeps the server's file paths out of what clients are told."""

import logging
import re

from legato.errors import EngineFailed, Error, UnknownVoice

log = logging.getLogger(__name__)

_URL = re.compile(r"\b(?:http|ws)s?://\S+")
#: The errors that engines and models raise. The others are about the client's request.
_ABOUT_THE_SERVER = (EngineFailed, UnknownVoice)


def public_message(error: Error) -> str:
    if not isinstance(error, _ABOUT_THE_SERVER):
        return error.message
    summary = "The voice cannot be loaded." if error.param == "voice" else "The request failed."
    return without_paths(error.message, summary)


def without_paths(message: str, summary: str) -> str:
    """The message, unless it may name a file. Then it goes to the log, and the client gets `summary`.

    A path may be relative or hold spaces, so it cannot be cut out: any slash outside a URL counts as one.
    """
    if not re.search(r"[/\\]", _URL.sub("", message)):
        return message
    log.warning("an error's details were kept from the client", extra={"cause": message})
    return f"{summary} The server's log has the cause."
