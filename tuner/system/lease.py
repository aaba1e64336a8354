"""The right to write to a folder, held by one process on one host and kept alive by a heartbeat.

Leases are numbered files. Taking over from a dead holder means creating the next number, which only one
contender can do, even on NFS.
"""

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
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + str(Path("/proc/self/ns/pid").readlink())


def _started(process: psutil.Process) -> float:
    """Counted from the boot, so that setting the clock changes nothing."""
    return float(process.create_time() - psutil.boot_time())


def _numbers(folder: Path) -> list[int]:
    texts = (path.stem.removeprefix(".lease-") for path in folder.glob(".lease-*.json"))
    return [int(text) for text in texts if re.fullmatch(r"[1-9][0-9]*", text)]


def _latest(folder: Path) -> tuple[int, Holder | None, float]:
    """The number of the newest lease, its holder, and the seconds since it was renewed."""
    while numbers := _numbers(folder):
        path = folder / f".lease-{max(numbers)}.json"
        try:
            return max(numbers), Holder(**json.loads(path.read_bytes())), time.time() - path.stat().st_mtime
        except FileNotFoundError:
            continue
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
    """Who is writing to the folder now, if anyone."""
    _, holder, age = _latest(folder)
    if holder is None:
        return None
    alive = _alive_here(holder)
    return holder if alive or (alive is None and age < EXPIRY) else None


def _is_renewed(folder: Path, holder: Holder, age: float) -> bool:
    """Watch another host's lease. Its age alone would mislead if the clocks disagree by a little."""
    deadline = time.monotonic() + (EXPIRY if age < 20 * EXPIRY else 0)
    while time.monotonic() < deadline:
        time.sleep(0.25)
        if (now := _latest(folder)[1]) != holder:
            return now is not None
    return False


def _is_alive(folder: Path, holder: Holder, age: float) -> bool:
    alive = _alive_here(holder)
    return _is_renewed(folder, holder, age) if alive is None else alive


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
        number, holder, age = _latest(self._folder)
        if holder and _is_alive(self._folder, holder, age):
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
