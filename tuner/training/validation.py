"""Validation scores, computed where the generator is."""

import itertools
import statistics

import numpy as np
import torch
from torch import Tensor

from tuner.config.measures import SIMILARITIES
from tuner.data.store import Rows
from tuner.model.fast.swap import operators_for
from tuner.model.generator import Generator
from tuner.model.hardware import Hardware
from tuner.model.measures import FORMULAS, Compared
from tuner.model.pixels import to_float
from tuner.training.frames import Frames


def validation_scores(
    generator: Generator, frames: Frames, subsets: list[Rows], hardware: Hardware
) -> dict[str, float]:
    """For each similarity, the mean of the subsets' means."""
    operators = operators_for(hardware)

    @torch.no_grad()
    def score(pairs: Rows) -> Tensor:
        image, target = (to_float(side) for side in frames.whole(pairs).unbind(1))
        output: Tensor = generator(image)
        as_saved = to_float(operators.to_bytes(output))
        # Clamping would turn an infinite output into a finite score.
        images = Compared(as_saved, target, hardware)
        return torch.stack([FORMULAS[name](images) for name in SIMILARITIES]) + 0 * output.sum((1, 2, 3))

    scores = [torch.cat(list(hardware.map(score, _pieces(frames, pairs, hardware))), 1) for pairs in subsets]
    means = [[row.double().mean().item() for row in subset] for subset in scores]
    return dict(zip(SIMILARITIES, map(statistics.fmean, zip(*means))))


def _pieces(frames: Frames, pairs: Rows, hardware: Hardware) -> list[Rows]:
    def size(pair: Rows) -> tuple[int, int]:
        return frames.store.size(pair[0])

    pieces = []
    for (height, width), alike in itertools.groupby(sorted(pairs, key=size), size):
        rows, count = np.array(list(alike)), max(1, 2 * hardware.piece_pixels // (height * width))
        pieces += [rows[start : start + count] for start in range(0, len(rows), count)]
    return pieces
