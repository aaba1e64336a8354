"""The right to write to a folder, held by one process on one host and kept alive by a heartbeat.

Leases are numbered files. Taking over from a dead holder means creating the next number, which only one
contender can do, even on NFS.
"""

import errno
import json
import re
import secrets
import socket
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import psutil

from tuner.system.errors import InputError, RunError
from tuner.system.files import atomic_path, write_file

HEARTBEAT = 3.0
EXPIRY = 30.0
_BEYOND_ANY_SKEW = 2 * 86_400


@dataclass(frozen=True)
class Holder:
    """The process that has a lease, as its file describes it."""

    host: str
    pid: int
    process_table: str
    """Tells apart containers and boots that share a host name."""
    started: float
    token: str
    beats: int = 0
    activity: list[dict[str, Any]] = field(default_factory=list)
    """What each worker is doing, for `status`."""


def _process_table() -> str:
    boot, processes = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/pid")
    return boot.read_text().strip() + str(processes.readlink()) if boot.exists() else "the host's only one"


def _started(process: psutil.Process) -> float:
    """Counted from the boot, so that setting the clock changes nothing."""
    return float(process.create_time() - psutil.boot_time())


def _numbers(folder: Path) -> list[int]:
    texts = (path.stem.removeprefix(".lease-") for path in folder.glob(".lease-*.json"))
    return [int(text) for text in texts if re.fullmatch(r"[1-9][0-9]*", text)]


def _latest(folder: Path) -> tuple[int, Holder | None, float]:
    """The number of the newest lease, its holder, and its age. Clocks disagree, so the age is only a hint."""
    while numbers := _numbers(folder):
        path = folder / f".lease-{max(numbers)}.json"
        try:
            return max(numbers), Holder(**json.loads(path.read_bytes())), time.time() - path.stat().st_mtime
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ESTALE):  # A heartbeat has just replaced the file.
                raise
        except (ValueError, TypeError):  # A power cut left it empty.
            return max(numbers), None, 0
    return 0, None, 0


def _alive_here(holder: Holder) -> bool | None:
    """None if the holder's process cannot be seen from here."""
    if (holder.host, holder.process_table) != (socket.gethostname(), _process_table()):
        return None
    try:
        process = psutil.Process(holder.pid)
        return abs(_started(process) - holder.started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def live_holder(folder: Path) -> Holder | None:
    """Who is writing to the folder now, if anyone. Another host's lease may have to be watched for a few seconds."""
    _, holder, age = _latest(folder)
    if holder is None:
        return None
    alive = _alive_here(holder)
    if alive is None:
        alive = abs(age) < EXPIRY or (age < _BEYOND_ANY_SKEW and _seems_renewed(folder, holder))
    return holder if alive else None


_verdicts: dict[str, tuple[int, float]] = {}
"""For each holder's token, the last beat that was seen, and until when that counts as a sign of life."""


def _seems_renewed(folder: Path, holder: Holder) -> bool:
    """A lease is watched once. After that, each look is compared with the one before."""
    if holder.token not in _verdicts:
        is_renewed = _is_renewed(folder, holder, 2.5 * HEARTBEAT)
        _verdicts[holder.token] = holder.beats, time.monotonic() + (EXPIRY if is_renewed else 0)
    elif holder.beats != _verdicts[holder.token][0]:
        _verdicts[holder.token] = holder.beats, time.monotonic() + EXPIRY
    return time.monotonic() < _verdicts[holder.token][1]


def _is_renewed(folder: Path, holder: Holder, patience: float) -> bool:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        time.sleep(0.25)
        if (now := _latest(folder)[1]) != holder:
            return now is not None
    return False


def _is_alive(folder: Path, holder: Holder) -> bool:
    alive = _alive_here(holder)
    return _is_renewed(folder, holder, EXPIRY) if alive is None else alive


class Lease:
    """Entering takes the right to write to a folder, or is refused if a live process has it."""

    def __init__(self, folder: Path) -> None:
        self.activity: list[dict[str, Any]] = []
        self._folder = folder
        me = psutil.Process()
        self._me = Holder(socket.gethostname(), me.pid, _process_table(), _started(me), secrets.token_hex(8))
        self._ended = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        while not self._acquire():
            pass
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._heart.join()
        if self._is_mine():
            self._path.unlink()

    def confirm(self) -> None:
        """A process that was frozen for long may have been replaced, and must not write again."""
        if not self._is_mine():
            raise RunError(f"Another process has taken over {self._folder}.")

    def _is_mine(self) -> bool:
        holder = _latest(self._folder)[1]
        return holder is not None and holder.token == self._me.token

    def _acquire(self) -> bool:
        number, holder, _ = _latest(self._folder)
        if holder and _is_alive(self._folder, holder):
            raise InputError(f"{self._folder} is in use by process {holder.pid} on {holder.host}.")
        self._path = self._folder / f".lease-{number + 1}.json"
        with suppress(FileExistsError), atomic_path(self._path, exclusive=True) as scratch:
            scratch.write_text(json.dumps(asdict(self._me)))
        if not self._is_mine():
            return False
        for older in set(_numbers(self._folder)) - {number + 1}:
            (self._folder / f".lease-{older}.json").unlink(missing_ok=True)
        return True

    def _beat(self) -> None:
        while not self._ended.wait(HEARTBEAT):
            self._me = replace(self._me, beats=self._me.beats + 1, activity=self.activity)
            with suppress(OSError):  # A full disk is reported by the next write that matters.
                if self._is_mine():
                    write_file(self._path, json.dumps(asdict(self._me)), durable=False)
