"""Correcting the images and videos of a plan. Decoding, the model and encoding overlap."""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from tuner.data.images import Pixels, count_pixels, read_lone_image, write_image
from tuner.inference.enhancement_plan import Enhancement, Move
from tuner.inference.model import Model, TooLargeError
from tuner.system.errors import InputError, RunError, cannot, counted
from tuner.system.pipeline import threaded_map

_LARGE_PIXELS = 2**21
"""Larger images are corrected one at a time, so one that does not fit in memory takes no others with it."""
_OF_ONE_FILE = (InputError, MemoryError, torch.OutOfMemoryError)


def run_enhancement(model: Model, plan: Enhancement, on_frame: Callable[[], None]) -> None:
    """A file that cannot be corrected does not hold up the others. All such files are named at the end."""
    large = {move for move in plan.images if count_pixels(move[0]) > _LARGE_PIXELS}
    problems = _correct_images(model, [move for move in plan.images if move not in large], on_frame)
    for source, target in sorted(large):
        try:
            write_image(target, model(read_lone_image(source)))
            on_frame()
        except _OF_ONE_FILE as error:
            problems.append(_problem(source, error))
    damaged = []
    for source, target in plan.videos:
        from tuner.inference.video.correction import correct_video

        try:
            if times := correct_video(model, source, target, on_frame):
                damaged.append(f"{source} is damaged from {times}. The rest of it was corrected, and is in {target}.")
        except _OF_ONE_FILE as error:
            problems.append(_problem(source, error))
    _report(problems, damaged, done=len(plan.images) + len(plan.videos) - len(problems))


def _problem(source: Path, error: Exception) -> str:
    if isinstance(error, InputError) and not isinstance(error, TooLargeError):
        return str(error)
    return f"{source}: too large for the memory that is free"


def _report(problems: list[str], damaged: list[str], done: int) -> None:
    lines = [cannot("correct", "file", problems)] if problems else []
    if problems and not done:
        raise InputError(lines[0])
    if problems:
        lines.append(f"{counted(done, 'other file')} {'was' if done == 1 else 'were'} corrected.")
    if lines or damaged:
        raise RunError("\n".join(lines + damaged))


def _correct_images(model: Model, moves: list[Move], on_frame: Callable[[], None]) -> list[str]:
    problems, targets = [], deque[Path]()

    def decode(move: Move) -> Pixels | InputError:
        try:
            return read_lone_image(move[0])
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
