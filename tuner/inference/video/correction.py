"""Correcting a recording. Decoding, the model and encoding overlap."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tuner.data.images import Pixels
from tuner.inference.model import Model
from tuner.inference.video.packets import opened
from tuner.inference.video.reading import Recording, Timing
from tuner.inference.video.writing import writing
from tuner.system.pipeline import bounded_map, prefetched

_FRAMES_AT_THE_ENCODER = 4


def correct_video(model: Model, source: Path, target: Path, on_frame: Callable[[], None]) -> str:
    """Write the corrected recording. Returns the times at which the source is damaged, if there are any."""
    with opened(source) as container:
        recording = Recording(source, container)
        with writing(recording, target) as writer, ThreadPoolExecutor(1) as decoder, ThreadPoolExecutor(1) as encoder:
            pictures = prefetched(recording.pictures(), decoder)
            corrected = _corrected(model, pictures, recording.appearance.is_interlaced)
            for _ in bounded_map(encoder, lambda each: writer.add(*each), corrected, _FRAMES_AT_THE_ENCODER):
                on_frame()
    return recording.damage.times()


def _corrected(
    model: Model, pictures: Iterator[tuple[Pixels, Timing]], is_interlaced: bool
) -> Iterator[tuple[Pixels, Timing]]:
    """The two fields of an interlaced frame show different moments, so each is corrected alone."""
    timings = deque[Timing]()

    def images() -> Iterator[Pixels]:
        for pixels, timing in pictures:
            timings.append(timing)
            yield from (pixels[::2], pixels[1::2]) if is_interlaced else (pixels,)

    results = model.correct_all(images())
    for pixels in results:
        yield _woven(pixels, next(results)) if is_interlaced else pixels, timings.popleft()


def _woven(top: Pixels, bottom: Pixels) -> Pixels:
    frame = np.empty((len(top) + len(bottom), *top.shape[1:]), np.uint8)
    frame[::2], frame[1::2] = top, bottom
    return frame
