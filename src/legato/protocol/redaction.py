"""Keeps the server's file paths out of what clients are told."""

import logging
import re

from legato.errors import EngineFailed, Error, UnknownVoice

log = logging.getLogger(__name__)

_URL = re.compile(r"\b(?:http|ws)s?://\S+")
#: A slash in a word that starts like a path or ends like a file, which `tokens/min` and `org/model` do not.
_PATH = re.compile(r"(?<![\w/\\])(?:[~.]*|[A-Za-z]:)[/\\]\S|[/\\][^\s/\\]*\.[a-z]\w{1,10}\b")
#: The errors that engines and models raise. The others are about the client's request.
_ABOUT_THE_SERVER = (EngineFailed, UnknownVoice)


def public_message(error: Error) -> str:
    if not isinstance(error, _ABOUT_THE_SERVER):
        return error.message
    summary = "The voice cannot be loaded." if error.param == "voice" else "The request failed."
    return without_paths(error.message, summary)


def without_paths(message: str, summary: str) -> str:
    """The message, unless it may name a file. Then it goes to the log, and the client gets `summary`.

    A path may hold spaces, so it cannot be cut out.
    """
    if not _PATH.search(_URL.sub("", message)):
        return message
    log.warning("an error's details were kept from the client", extra={"cause": message})
    return f"{summary} The server's log has the cause."
