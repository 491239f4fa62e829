"""Makes `kill` and a closed terminal stop a command as Ctrl-C does, so that partial files are removed."""

import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class Terminated(BaseException):
    def __init__(self, signal: int) -> None:
        self.signal = signal


@contextmanager
def terminating_cleanly() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        # A signal can land between making a coroutine and handing it to the loop.
        warnings.filterwarnings("ignore", "coroutine .* was never awaited", RuntimeWarning)
        raise KeyboardInterrupt if number == signal.SIGINT else Terminated(number)

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", None))):
                # Under nohup, SIGHUP stays ignored.
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    restore.callback(signal.signal, number, signal.signal(number, stop))
        yield
