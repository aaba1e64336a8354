"""Progress through a number of frames: a bar on a terminal, and a line now and then in a batch log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from tuner.cli.printing import note
from tuner.system.errors import counted

_LOG_SECONDS = 20


@contextmanager
def counting(total: int | None) -> Iterator[Callable[[], None]]:
    """Yield what to call after each frame, and say the rate at the end."""
    start = logged = time.monotonic()
    columns, on_terminal = (*Progress.get_default_columns(), MofNCompleteColumn()), sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not on_terminal) as bar:
        task = bar.add_task("Correcting", total=total)

        def count() -> None:
            nonlocal logged
            bar.advance(task)
            if not on_terminal and time.monotonic() > logged + _LOG_SECONDS:
                logged = time.monotonic()
                note(f"{bar.tasks[0].completed:.0f} of {total or 'an unknown number of'} frames")

        yield count
    frames = int(bar.tasks[0].completed)
    note(f"Corrected {counted(frames, 'frame')}, at {frames / (time.monotonic() - start):.1f} a second.")
