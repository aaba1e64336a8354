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
import time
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
    folder = Path(tempfile.mkdtemp(prefix="tuner-", dir=base if fits else "/tmp")).resolve()
    command = [sys.executable, "-P", __file__]
    environment = os.environ | {"TUNER_SESSION": str(folder)}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=environment, start_new_session=True
    ):
        yield folder


def _belongs(process: psutil.Process, folder: str) -> bool:
    """Ray tells its processes the folder. Those that then rename themselves still hold their logs open."""
    program, *arguments = process.cmdline() or [""]
    if program.startswith("ray::"):
        return any(file.path.startswith(f"{folder}/") for file in process.open_files())
    return any(argument.startswith("--") and f"={folder}/" in argument for argument in arguments)


def _clear(folder: str) -> None:
    doomed = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().real == os.getuid() and _belongs(process, folder):
                doomed += [*process.children(recursive=True), process]
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    time.sleep(0.1)  # A killed process may be in the middle of making a file.
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.read()
    _clear(os.environ["TUNER_SESSION"])
