"""Stopping on a signal or at a time limit, at a moment that loses nothing."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

WORK_LEFT, INTERRUPTED = 75, 130


class Stopped(BaseException):
    """The run was told to stop, and can be resumed. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, reason: str, exit_code: int = WORK_LEFT) -> None:
        super().__init__(reason)
        self.exit_code = exit_code


def _stopped_by(number: int) -> Stopped:
    return Stopped("Ctrl-C", INTERRUPTED) if number == signal.SIGINT else Stopped(signal.Signals(number).name)


class Stop:
    """A request to stop, which running work checks for."""

    def __init__(self, time_limit: float | None = None) -> None:
        self._deadline = time.monotonic() + (time_limit or math.inf)
        self._request: Stopped | None = None

    def check(self) -> None:
        """Raise `Stopped` if a signal has come or the time is up."""
        if self._request:
            raise self._request
        if time.monotonic() >= self._deadline:
            raise Stopped("the time limit")

    @contextmanager
    def on_signals(self, *, at_once: bool = False) -> Iterator[None]:
        """Let SIGINT, SIGTERM and SIGUSR1 make the request. `at_once` suits work that has nothing to save."""

        def handle(number: int, _: object) -> None:
            self._request = self._request or _stopped_by(number)
            if at_once:
                raise self._request

        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1) if is_main else ()
        before = {number: signal.signal(number, handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
