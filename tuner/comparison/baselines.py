"""The classical corrections, with their settings fitted on the training split."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image
from scipy.optimize import minimize_scalar
from skimage.exposure import equalize_adapthist

from tuner.comparison.methods import inputs_of
from tuner.data.dataset import Dataset
from tuner.data.images import Pixels
from tuner.data.pair import Pair, faults_of
from tuner.system.pipeline import threaded_map

_LEVELS = np.arange(256) / 255
_GAMMA_PAIRS, _CLAHE_PAIRS, _CLAHE_SIDE = 200, 12, 128
_CLIP_LIMITS, _TILES = (0.002, 0.005, 0.01, 0.02, 0.05), (1, 2, 4, 8)


@dataclass(frozen=True)
class Baseline:
    """A fixed correction."""

    correct: Callable[[Pixels], Pixels]
    settings: str

    def outputs(self, dataset: Dataset, pairs: Sequence[Pair]) -> Iterator[Pixels]:
        """The corrected frames."""
        return threaded_map(self.correct, inputs_of(dataset, pairs))


def fit_gamma(dataset: Dataset, subset: str) -> Baseline:
    """The one exponent with the least squared error."""
    counts, sums = np.zeros(256), np.zeros(256)
    for source, target in _sample(dataset, subset, _GAMMA_PAIRS):
        levels = source[::2, ::2].ravel()
        counts += np.bincount(levels, minlength=256)
        sums += np.bincount(levels, target[::2, ::2].ravel() / 255, 256)

    def error(gamma: float) -> float:
        return float(counts @ _LEVELS ** (2 * gamma) - 2 * sums @ _LEVELS**gamma)

    gamma = round(float(minimize_scalar(error, bounds=(0.05, 10)).x), 3)
    table = (255 * _LEVELS**gamma).round().astype(np.uint8)
    return Baseline(table.take, f"γ = {gamma:g}")


def fit_clahe(dataset: Dataset, subset: str) -> Baseline:
    """The clip limit and the grid of tiles with the least squared error, on reduced frames."""
    pairs = [[_reduced(image) for image in pair] for pair in _sample(dataset, subset, _CLAHE_PAIRS)]

    def error(settings: tuple[float, int]) -> float:
        return sum(float(np.square(_clahe(*settings, source) / 255 - target / 255).mean()) for source, target in pairs)

    limit, tiles = min(itertools.product(_CLIP_LIMITS, _TILES), key=error)
    return Baseline(partial(_clahe, limit, tiles), f"clip limit {limit:g}, {tiles} × {tiles} tiles")


BASELINES = {"gamma": fit_gamma, "clahe": fit_clahe}


def _clahe(limit: float, tiles: int, image: Pixels) -> Pixels:
    """On the brightest channel, which is HSV's value, so that hue and saturation stay."""
    value = image.max(2)
    equalised = equalize_adapthist(value, [max(1, side // tiles) for side in value.shape], limit)
    return np.asarray((image * (255 * equalised / value.clip(1))[..., None]).round().astype(np.uint8))


def _reduced(image: Pixels) -> Pixels:
    small = Image.fromarray(image)
    small.thumbnail((_CLAHE_SIDE, _CLAHE_SIDE))
    return np.asarray(small)


def _sample(dataset: Dataset, subset: str, count: int) -> Iterator[tuple[Pixels, Pixels]]:
    """Pairs are ordered by their checksums, so the first are a random few."""
    for fault in faults_of(subset):
        yield from itertools.islice(dataset.images(fault, "train"), count)
