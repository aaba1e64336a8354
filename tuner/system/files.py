"""Files that appear whole or not at all, and files that carry their checksum in their name."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import platformdirs
import xxhash

from tuner.system.errors import DamagedError, InputError

PARTIAL = ".partial-"
_PARTIAL_NAME = re.compile(rf"{re.escape(PARTIAL)}[0-9a-f]{{8}}(\.\w+)?")
_SEALED_NAME = re.compile(
    r"(over|under|combined)(-trial\d+-[0-9a-f]{6})?-epoch\d+-(weights|state)-[0-9a-f]{16}\.safetensors"
)
SLURM_FOLDER = "slurm"
"""Where job scripts and their logs go, inside a sweep's or a model's folder."""


def cache_folder() -> Path:
    """Where decoded frames and compiled code are kept."""
    return Path(os.environ.get("TUNER_CACHE") or platformdirs.user_cache_dir("endo-tuner")).expanduser().absolute()


@contextmanager
def atomic_path(path: Path, *, exclusive: bool = False) -> Iterator[Path]:
    """Yield a scratch name beside `path`. The file or folder made there becomes `path` if the block succeeds.

    `exclusive` raises FileExistsError rather than replace a file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}{path.suffix}")
    try:
        yield scratch
        if exclusive:
            path.hardlink_to(scratch)
        else:
            scratch.replace(path)
    finally:
        remove(scratch)


def write_file(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    """Write by rename. `durable` also waits until the content and the name would survive a power cut."""
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    if durable:
        write_files(path.parent, {path.name: data})
    else:
        with atomic_path(path) as scratch:
            scratch.write_bytes(data)


def write_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write several files durably, and then rename them in their order, so that they change almost at once."""
    with ExitStack() as stack:
        for name, content in reversed(list(contents.items())):
            with stack.enter_context(atomic_path(folder / name)).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
    _sync_folder(folder)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Some network file systems cannot, and have no need to.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_partial_files(folder: Path) -> None:
    """Remove what a killed process left half written. Nothing may be writing to the folder."""
    for path in folder.glob(f"{PARTIAL}*"):
        if _PARTIAL_NAME.fullmatch(path.name):
            remove(path)


def remove(path: Path) -> None:
    """Remove a file or a whole folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def require_unused(folder: Path, ignoring: Container[str] = ()) -> None:
    """Refuse a place where a new folder cannot be made, or where it would mix with other files."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {folder}: {nearest} is {'read-only' if nearest.is_dir() else 'a file'}.")
    if folder.exists() and any(p.name[0] != "." and p.name not in ignoring for p in folder.iterdir()):
        raise InputError(f"{folder} already holds files. Choose a new or empty folder.")


def digest(content: bytes | memoryview) -> str:
    """A checksum, which shows accidents but not tampering."""
    return xxhash.xxh3_64_hexdigest(content)


def file_digest(path: Path) -> str:
    """The `digest` of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def write_sealed(folder: Path, stem: str, suffix: str, content: bytes) -> str:
    """Write `content` under a name that ends in its checksum, and return that name."""
    name = f"{stem}-{digest(content)}{suffix}"
    write_file(folder / name, content)
    return name


def is_sealed(path: Path) -> bool:
    """Whether this is a checkpoint or a file of weights that a training wrote, and not a user's file."""
    return _SEALED_NAME.fullmatch(path.name) is not None and path.is_file()


def sealed_files(folder: Path) -> list[Path]:
    """The files that trainings wrote to a folder."""
    return list(filter(is_sealed, folder.glob("*.safetensors")))


def read_sealed(path: Path) -> bytes:
    """The content of a file that `write_sealed` wrote. Raises `DamagedError` if it has gone or changed."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise DamagedError(f"{path} is missing.") from None
    if not path.stem.endswith(digest(content)):
        raise DamagedError(f"{path} does not match its checksum.")
    return content
