"""The progress bar for a long text."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from legato.events import Event, Timing

#: About a minute of speech.
_LONG_CHARACTERS = 1000


@contextmanager
def progress_bar(text: object) -> Iterator[Callable[[Event], None]]:
    """Gives the function to call with each event. Draws only on a terminal, and for text of known length."""
    if not (isinstance(text, str) and len(text) >= _LONG_CHARACTERS and sys.stderr.isatty()):
        yield lambda event: None
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4) as progress:
        task = progress.add_task("Speaking", total=len(text))

        def advance(event: Event) -> None:
            if isinstance(event, Timing) and event.words:
                progress.update(task, completed=event.words[-1].span[1])

        yield advance
        progress.update(task, completed=len(text))
