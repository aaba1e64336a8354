"""Sending the driver's log, and whatever Ray prints, to the sweep's `logs/` folder."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import TextIO

Streams = tuple[TextIO, TextIO]


class _Handler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported by the next write that matters."""


@contextmanager
def logging_to(folder: Path) -> Iterator[Streams]:
    """Yields standard output and error as they were."""
    streams = sys.stdout, sys.stderr
    folder.mkdir(exist_ok=True)
    ours, theirs = (_Handler(folder / name, encoding="utf-8") for name in ("sweep.log", "ray.log"))
    ours.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log = logging.getLogger("tuner")
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(ours)
    try:
        with ExitStack() as stack:  # Ray's own handler writes to whatever `sys.stderr` is at the time.
            stack.enter_context(redirect_stdout(theirs.stream))
            stack.enter_context(redirect_stderr(theirs.stream))
            yield streams
    finally:
        log.removeHandler(ours)
        for handler in (ours, theirs):
            with suppress(OSError):
                handler.close()
