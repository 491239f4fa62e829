"""Structured logs: each line is an event and its fields, as `key=value` text or as JSON."""

import asyncio
import json
import logging
import os
import queue
import re
import threading
from contextlib import suppress
from datetime import UTC, datetime

from legato.config.server import ServerSettings

log = logging.getLogger("legato.server")

_STANDARD_ERROR = 2
_WAITING_LINES = 10_000
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_PLAIN_VALUE = re.compile(r"[\w.:/-]+")
# Cutting a body short is how a failed stream is reported, and a bad frame is the client's fault.
_UVICORN_NOISE = ("ASGI callable returned without completing response", "Invalid UTF-8 sequence")


class LogFormatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, event = record.levelname.lower(), record.getMessage().strip()
        fields = {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            line = {"time": when, "level": level, "logger": record.name, "event": event, **fields}
            return json.dumps({**line, "traceback": trace} if trace else line, default=str)
        pairs = "".join(f" {key}={_quoted(str(value))}" for key, value in fields.items())
        return f"{when} {level:7} {event}{pairs}" + (f"\n{trace}" if trace else "")


def _quoted(value: str) -> str:
    """No value can start a line of its own, or steer the terminal."""
    return value if _PLAIN_VALUE.fullmatch(value) else repr(value)


class BackgroundHandler(logging.Handler):
    """Writes on a thread, since a log pipe that nobody empties would otherwise stop every stream."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._lines: queue.Queue[str] = queue.Queue(_WAITING_LINES)
        self._dropped = 0
        threading.Thread(target=self._write, name="legato-log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._dropped:
                fields = {"msg": "log lines were dropped", "levelname": "WARNING", "lines": self._dropped}
                self._lines.put_nowait(self.format(logging.makeLogRecord({"name": log.name, **fields})))
                self._dropped = 0
            self._lines.put_nowait(self.format(record))
        except queue.Full:
            self._dropped += 1
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        """Waits at most a second."""
        with self._lines.all_tasks_done:
            self._lines.all_tasks_done.wait_for(lambda: not self._lines.unfinished_tasks, 1)

    def _write(self) -> None:
        while True:
            # Not through sys.stderr, whose lock the interpreter needs in order to exit.
            data = f"{self._lines.get()}\n".encode(errors="backslashreplace")
            with suppress(OSError):
                while data:
                    data = data[os.write(self._descriptor, data) :]
            self._lines.task_done()


def configure_logging(settings: ServerSettings) -> logging.Handler:
    """Libraries stay at `warning`: below it they log frames, URLs and headers, so text and keys."""
    handler = configure_legato_logging(settings)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("uvicorn.error").addFilter(_worth_logging)
    return handler


def configure_legato_logging(settings: ServerSettings) -> logging.Handler:
    """Only our own loggers, for a process that is not ours."""
    handler = BackgroundHandler(_STANDARD_ERROR)
    handler.setFormatter(LogFormatter(settings.log_format == "json"))
    ours = logging.getLogger("legato")
    ours.handlers = [handler]
    ours.propagate = False
    ours.setLevel(settings.log_level.upper())
    return handler


def _worth_logging(record: logging.LogRecord) -> bool:
    cut_by_shutdown = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    return not (cut_by_shutdown or str(record.msg).startswith(_UVICORN_NOISE))
