"""Clearing away a Ray session, even when its owner was killed.

Ray's agents outlive a killed driver, and `ray stop` would end the user's other jobs too. So each session
has its own folder, and a small process that waits for the owner's pipe to close. It then ends the processes
that were started for that folder, and removes it.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_LONGEST_FOLDER = 38
"""Ray's sockets lie 69 bytes further down, and a socket's path must fit in 107."""


@contextmanager
def session_folder() -> Iterator[Path]:
    """A private folder for one Ray node."""
    base = tempfile.gettempdir()
    fits = len(base) + len("/tuner-12345678") <= _LONGEST_FOLDER and base.isascii() and " " not in base
    folder = Path(tempfile.mkdtemp(prefix="tuner-", dir=base if fits else "/tmp"))
    command = [sys.executable, "-m", __name__]
    environment = os.environ | {"TUNER_SESSION": str(folder)}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=environment, start_new_session=True
    ):
        yield folder


def _clear(folder: str) -> None:
    doomed = []
    for process in psutil.process_iter(["cmdline", "uids"]):
        arguments = process.info["cmdline"] or ()
        if process.info["uids"].real == os.getuid() and any(
            a.startswith("--") and f"={folder}/" in a for a in arguments
        ):
            with suppress(psutil.Error):
                doomed += [*process.children(recursive=True), process]
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.read()
    _clear(os.environ["TUNER_SESSION"])
