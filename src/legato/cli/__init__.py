"""The `legato` command. Whatever goes wrong ends as one line on standard error and an exit status."""

import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from legato.cli.messages import tell
from legato.cli.signals import Terminated
from legato.errors import Error, InvalidRequest, TooLarge, UnknownVoice

_FAILED, _MISUSED, _SIGNALLED, _INTERRUPTED, _BROKEN_PIPE = 1, 2, 128, 130, 141


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    try:
        status = _run(arguments)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except Terminated as stop:
        status = _SIGNALLED + stop.signal
    except BrokenPipeError:
        status = _BROKEN_PIPE
    except Error as error:
        tell(error.message)
        status = _MISUSED if isinstance(error, InvalidRequest | UnknownVoice | TooLarge) else _FAILED
    except OSError as error:
        tell(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}.")
        status = _FAILED
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        tell(f"{type(error).__name__}: {error}. Set PYTHONDEVMODE=1 to see where.")
        status = _FAILED
    if status > _SIGNALLED:
        # Partial files are already removed. A normal exit would wait for a download, which cannot stop.
        os._exit(status)
    sys.exit(status)


def _run(arguments: Sequence[str] | None) -> int:
    import typer

    from legato.cli.commands import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe gets UTF-8 on every system, and a terminal gets what it can show.
        sys.stdout.reconfigure(
            encoding=sys.stdout.encoding if sys.stdout.isatty() else "utf-8", errors="replace"
        )
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        status = app(words or ["--help"], prog_name="legato", standalone_mode=False)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "legato")
        message = error.format_message()
        message += "" if message.endswith((".", "?")) else "."
        if any(word.startswith("-") and " " in word.partition("=")[0] for word in words):
            message += " Put -- before text that starts with a dash."
        tell(f"{message} See `{command} --help`.")
        return error.exit_code
    sys.stdout.flush()
    return status if isinstance(status, int) else 0
