"""Decoded pixels in one memory-mapped Arrow file, shared by all the workers of a node."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from filelock import FileLock
from numpy.typing import NDArray

from tuner.data import cache
from tuner.data.images import Pixels, read_image
from tuner.data.summaries import SKETCH_SIDE, block_sums, sketch
from tuner.system.errors import InputError, cannot
from tuner.system.files import cache_folder, digest, file_digest
from tuner.system.pipeline import threaded_map

Rows = NDArray[np.int64]
SizeCheck = Callable[[dict[str, tuple[int, int]]], Iterable[str]]
"""Given each readable image's height and width by digest, says what is wrong."""

_LAYOUT_VERSION = "1"
_BATCH_BYTES = 16_000_000
_SCHEMA = pa.schema(
    {
        "file_digest": pa.string(),
        "pixel_digest": pa.string(),
        "height": pa.int64(),
        "width": pa.int64(),
        "sketch": pa.large_binary(),
        "block_sums": pa.large_binary(),
        "pixels": pa.large_binary(),
    }
)


class Store:
    """One row an image. `bytes` and `floats` view the whole file, and the `*_at` arrays index into them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        weakref.finalize(self, cache.held_open(path).close)
        whole = pa.memory_map(str(path)).read_buffer()
        table = pa.ipc.open_file(whole).read_all()
        self.bytes: Pixels = np.frombuffer(whole, np.uint8)
        self.floats = np.frombuffer(whole, np.float64, whole.size // 8)
        self.row_of: dict[str, int] = {name: row for row, name in enumerate(table["file_digest"].to_pylist())}
        self.pixel_digests: list[str] = table["pixel_digest"].to_pylist()
        self.heights: Rows = table["height"].to_numpy()
        self.widths: Rows = table["width"].to_numpy()
        self.pixels_at = _offsets(table["pixels"], whole)
        self._sketch_at = _offsets(table["sketch"], whole)
        self.block_sums_at = _offsets(table["block_sums"], whole) // 8

    def size(self, row: int) -> tuple[int, int]:
        """An image's height and width."""
        return int(self.heights[row]), int(self.widths[row])

    def image(self, row: int) -> Pixels:
        """A read-only view of an image."""
        (height, width), start = self.size(row), self.pixels_at[row]
        return self.bytes[start : start + 3 * height * width].reshape(height, width, 3)

    def sketches(self, rows: Rows | Sequence[int]) -> Pixels:
        """A stack of the images' tiny grey copies."""
        windows = np.lib.stride_tricks.sliding_window_view(self.bytes, SKETCH_SIDE**2)
        return windows[self._sketch_at[np.asarray(rows, np.int64)]].reshape(-1, SKETCH_SIDE, SKETCH_SIDE)


def _offsets(column: Any, whole: Any) -> Rows:
    starts = []
    for chunk in column.chunks:
        _, offsets, values = chunk.buffers()
        starts.append(np.frombuffer(offsets, np.int64, len(chunk)) + (values.address - whole.address))
    return np.concatenate(starts)


def open_store(files: Mapping[str, Path], source: Path, check: SizeCheck = lambda _: ()) -> Store:
    """The store for these files of the data at `source`, given by digest. It is built if it is absent or damaged."""
    key = digest((_LAYOUT_VERSION + "".join(sorted(files))).encode())
    folder = cache_folder() / "stores"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(folder / f"{key}.lock", mode=0o600):
            cache.note_source(folder, key, source, files[min(files)])
            cache.remove_unneeded(folder)
            store = Store(_intact(folder, key) or _build(folder, key, files, check))
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(
            f"Cannot keep decoded frames in {folder}: {reason}. Set TUNER_CACHE to another place."
        ) from None
    _refuse(list(check({name: store.size(row) for name, row in store.row_of.items()})))
    return store


def stored_digests() -> set[str]:
    """The checksum of every image file that the cache holds as part of a data set."""
    digests = set()
    for path in cache_folder().glob("stores/*.arrow"):
        with suppress(OSError, pa.ArrowException):
            digests |= set(pa.ipc.open_file(pa.memory_map(str(path))).read_all()["file_digest"].to_pylist())
    return digests


def _refuse(problems: list[str]) -> None:
    if problems:
        raise InputError(cannot("use", "image", sorted(problems)))


def _intact(folder: Path, key: str) -> Path | None:
    for path in folder.glob(f"{key}-*.arrow"):
        if path.stem == f"{key}-{file_digest(path)}":
            return path
        path.unlink()
    return None


def _build(folder: Path, key: str, files: Mapping[str, Path], check: SizeCheck) -> Path:
    scratch, sizes = folder / f"{key}.partial", {}
    problems: list[str] = []
    try:
        scratch.touch(0o600)
        with pa.ipc.new_file(str(scratch), _SCHEMA) as writer:
            for rows in _batches(threaded_map(_decode, sorted(files.items())), problems):
                writer.write_batch(pa.RecordBatch.from_pylist(rows, _SCHEMA))
                sizes.update({row["file_digest"]: (row["height"], row["width"]) for row in rows})
        _refuse([*problems, *check(sizes)])
        return scratch.replace(folder / f"{key}-{file_digest(scratch)}.arrow")
    finally:
        scratch.unlink(missing_ok=True)


def _batches(decoded: Iterator[dict[str, Any] | str], problems: list[str]) -> Iterator[list[dict[str, Any]]]:
    rows, size = [], 0
    for row in decoded:
        if isinstance(row, str):
            problems.append(row)
            continue
        rows.append(row)
        if (size := size + len(row["pixels"])) >= _BATCH_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _decode(file: tuple[str, Path]) -> dict[str, Any] | str:
    """A row of the store, or what is wrong with the file."""
    expected, path = file
    try:
        pixels = read_image(path)
    except InputError as error:
        return str(error)
    if file_digest(path) != expected:
        return f"{path}: it has changed since the data was checked"
    raw = pixels.tobytes()
    return {
        "file_digest": expected,
        "pixel_digest": digest(f"{pixels.shape}{digest(raw)}".encode()),
        "height": pixels.shape[0],
        "width": pixels.shape[1],
        "sketch": sketch(pixels).tobytes(),
        "block_sums": block_sums(pixels).tobytes(),
        "pixels": raw,
    }
