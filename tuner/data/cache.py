"""Removing stores that nobody needs, since they hold patients' frames."""

import fcntl
import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from tuner.system.files import digest, write_file

KEPT_DAYS = 30
_DAY = 86400
_STORE = re.compile(r"(?P<key>[0-9a-f]{16})(-[0-9a-f]{16}\.arrow|\.partial)")


def held_open(store: Path) -> BinaryIO:
    """The store's file, which no process will remove while it stays open. This counts as a use of it."""
    file = store.open("rb")
    fcntl.flock(file, fcntl.LOCK_SH)
    if time.time() - store.stat().st_mtime > _DAY:
        store.touch()
    return file


def note_source(folder: Path, key: str, source: Path, a_frame: Path) -> None:
    """Record that the store `key` now stands for the data at `source`, and so no other store does."""
    place = str(source.resolve())
    name = digest(os.fsencode(place))
    link = folder / f"{name}-{key}.source"
    write_file(link, json.dumps([place, str(a_frame.absolute())]), durable=False)
    for older in set(folder.glob(f"{name}-*.source")) - {link}:
        with suppress(FileNotFoundError):
            older.rename(older.with_suffix(".former"))


def remove_unneeded(folder: Path) -> None:
    """Remove the stores whose data has changed or gone, those unused for long, and what killed builds left."""
    for path in folder.iterdir():
        if match := _STORE.fullmatch(path.name):
            with suppress(OSError, Timeout), FileLock(folder / f"{match['key']}.lock", timeout=0, mode=0o600):
                _remove_if_unneeded(path, match["key"])


def _remove_if_unneeded(path: Path, key: str) -> None:
    links = [*path.parent.glob(f"*-{key}.source"), *path.parent.glob(f"*-{key}.former")]
    is_superseded = links and not any(map(_leads_to_data, links))
    if path.suffix == ".partial" or is_superseded or time.time() - path.stat().st_mtime > KEPT_DAYS * _DAY:
        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for each in (path, *links):
                each.unlink()


def _leads_to_data(link: Path) -> bool:
    with suppress(ValueError):
        return link.suffix == ".source" and all(Path(place).exists() for place in json.loads(link.read_bytes()))
    return False
