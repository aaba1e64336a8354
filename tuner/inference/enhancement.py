"""Correcting an image, a folder tree or a video. Decoding, the model and encoding overlap."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tuner.data.images import Pixels, list_files, read_image, write_image
from tuner.data.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_side_of_pairs
from tuner.inference.model import Model
from tuner.system.errors import InputError, RunError, cannot, counted, listing
from tuner.system.extras import require_extra
from tuner.system.files import file_digest
from tuner.system.pipeline import threaded_map

Move = tuple[Path, Path]


@dataclass(frozen=True)
class Enhancement:
    """Each input with its output."""

    images: list[Move]
    videos: list[Move]
    frames: int | None
    skipped: list[Path]
    """Files that are neither images nor videos of a known kind."""


def plan_enhancement(source: Path, target: Path, *, overwrite: bool) -> Enhancement:
    """Pair each input with its output, and refuse to overwrite what must not be."""
    target = target.resolve()  # Through a folder that is yet to be made, `..` could lead back to the inputs.
    moves, skipped = _folder_moves(source, target) if source.is_dir() else ([_file_move(source, target)], [])
    inputs = {_identity(path) for path, _ in moves}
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
    from tuner.inference.video import count_frames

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


def _folder_moves(source: Path, target: Path) -> tuple[list[Move], list[Path]]:
    if target.is_file():
        raise InputError(f"{source} is a folder, so the output must be one too, but {target} is a file.")
    everything = list_files(source)
    if not (names := [name for name in everything if name.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES]):
        raise InputError(f"{source} holds no images or videos.")
    return [(source / name, target / name) for name in names], sorted(set(everything) - set(names))


def _file_move(source: Path, target: Path) -> Move:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder.")
    if target.is_dir() or not target.suffix:
        target /= source.name
    if target.suffix.lower() not in (kinds := VIDEO_SUFFIXES if _is_video(source) else IMAGE_SUFFIXES):
        raise InputError(f"{target}: the output's name should end in one of {', '.join(sorted(kinds))}.")
    return source, target


def run_enhancement(model: Model, plan: Enhancement, on_frame: Callable[[], None]) -> None:
    """A file that cannot be read does not hold up the others. All such files are named at the end."""
    problems = _correct_images(model, plan.images, on_frame)
    for source, target in plan.videos:
        from tuner.inference.video import correct_video

        try:
            correct_video(model, source, target, on_frame)
        except InputError as error:
            problems.append(str(error))
    if problems:
        done = len(plan.images) + len(plan.videos) - len(problems)
        message = cannot("read", "file", problems)
        raise RunError(f"{message}\nThe other {done} were corrected.") if done else InputError(message)


def _correct_images(model: Model, moves: list[Move], on_frame: Callable[[], None]) -> list[str]:
    problems, targets = [], deque[Path]()

    def decode(move: Move) -> Pixels | InputError:
        try:
            return read_image(move[0])
        except InputError as error:
            return error

    def readable() -> Iterator[Pixels]:
        for (_, target), decoded in zip(moves, threaded_map(decode, moves)):
            if isinstance(decoded, InputError):
                problems.append(str(decoded))
            else:
                targets.append(target)
                yield decoded

    corrected = ((targets.popleft(), pixels) for pixels in model.correct_all(readable()))
    for _ in threaded_map(lambda pair: write_image(*pair), corrected):
        on_frame()
    return problems
