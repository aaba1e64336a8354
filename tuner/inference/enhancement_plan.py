"""Deciding which file becomes which, before anything is corrected."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tuner.data.images import list_files
from tuner.data.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES, WRITTEN_VIDEO_SUFFIXES, is_side_of_pairs
from tuner.system.errors import InputError, counted, listing
from tuner.system.extras import require_extra
from tuner.system.files import file_digest

Move = tuple[Path, Path]


@dataclass(frozen=True)
class Enhancement:
    """Each input with its output."""

    images: list[Move]
    videos: list[Move]
    frames: int | None
    skipped: list[Path]
    """Files that are neither images nor videos of a known kind."""


def plan_enhancement(source: Path, target: Path, *, overwrite: bool, image_format: str | None = None) -> Enhancement:
    """Pair each input with its output, and refuse to overwrite what must not be."""
    target = target.resolve()  # Through a folder that is yet to be made, `..` could lead back to the inputs.
    if source.is_dir():
        moves, skipped = _folder_moves(source, target, image_format)
    else:
        moves, skipped = [_file_move(source, target, image_format)], []
    inputs = {_identity(path) for path, _ in moves if path.exists()}
    existing = [path for _, path in moves if path.exists()]
    if clashes := [path for path in existing if _identity(path) in inputs]:
        raise InputError(f"The output would overwrite its input: {listing(clashes, 3)}. Choose another place.")
    if in_data := _in_a_data_set(existing):
        raise InputError(
            f"The output would overwrite frames of a data set: {listing(in_data, 3)}. Choose another place."
        )
    if existing and not overwrite:
        raise InputError(
            f"{counted(len(existing), 'output')} would be replaced: {listing(existing, 3)}. Add --overwrite."
        )
    images, videos = ([move for move in moves if _is_video(move[0]) == kind] for kind in (False, True))
    if not videos:
        return Enhancement(images, videos, len(images), skipped)
    require_extra("video", "av")
    from tuner.inference.video.packets import count_frames

    counts = [count_frames(path) for path, _ in videos]
    return Enhancement(images, videos, len(images) + sum(counts) if all(counts) else None, skipped)


def _in_a_data_set(paths: list[Path]) -> list[Path]:
    """The files that lie in a layout of pairs, or that a command has read as pairs."""
    if not paths:
        return []
    from tuner.data.store import stored_digests

    sides, known = set(filter(is_side_of_pairs, {path.parent for path in paths})), stored_digests()
    return [path for path in paths if path.parent in sides or (known and path.is_file() and file_digest(path) in known)]


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _renamed(name: Path, image_format: str | None) -> Path:
    """The output's name, which differs from the input's only if its format does."""
    if _is_video(name):
        return name if name.suffix.lower() in WRITTEN_VIDEO_SUFFIXES else name.with_suffix(".mov")
    return name.with_suffix(f".{image_format}") if image_format else name


def _folder_moves(source: Path, target: Path, image_format: str | None) -> tuple[list[Move], list[Path]]:
    if target.is_file():
        raise InputError(f"{source} is a folder, so the output must be one too, but {target} is a file.")
    everything = list_files(source)
    if not (names := [name for name in everything if name.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES]):
        raise InputError(f"{source} holds no images or videos.")
    moves = [(source / name, target / _renamed(name, image_format)) for name in names]
    uses = Counter(output for _, output in moves)
    if clashing := [path for path, output in moves if uses[output] > 1]:
        raise InputError(f"These inputs would share an output, since only their endings differ: {listing(clashing)}.")
    return moves, sorted(set(everything) - set(names))


def _file_move(source: Path, target: Path, image_format: str | None) -> Move:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    if target.is_dir() or not target.suffix:
        target /= _renamed(source, image_format).name
    elif image_format and target.suffix.lower() != f".{image_format}":
        raise InputError(f"--format is {image_format}, but the output is named {target.name}.")
    if target.suffix.lower() not in (kinds := WRITTEN_VIDEO_SUFFIXES if _is_video(source) else IMAGE_SUFFIXES):
        raise InputError(f"{target}: the output's name should end in one of {', '.join(sorted(kinds))}.")
    return source, target
