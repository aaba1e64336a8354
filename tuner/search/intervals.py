"""Confidence intervals for a paired gain."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Interval(NamedTuple):
    """A mean, and the ends of its interval."""

    mean: float
    low: float
    high: float


def over_seeds(gains: Sequence[float], confidence: float) -> Interval:
    """Student's interval for the mean of one gain a seed."""
    mean, half = float(np.mean(gains)), _spread(gains, confidence) / math.sqrt(len(gains))
    return Interval(mean, mean - half, mean + half)


def over_seeds_and_groups(
    gains: Mapping[str, NDArray[np.float64]], groups: Mapping[str, Sequence[Hashable]], confidence: float
) -> Interval:
    """The mean of the faults' mean gains, from a seeds × images table for each fault and each image's group.

    Seeds and groups are two sources of luck. Each gets its own Student's t, and the two half-widths add in
    quadrature (Banerjee, 1961), which holds its level even with two seeds. A group is one draw, whatever its size
    and however many faults show its frames, so the more unequal the groups' weights, the wider the interval.
    """
    table = np.hstack(list(gains.values()))
    weights = np.concatenate([np.full(each.shape[1], 1 / each.shape[1] / len(gains)) for each in gains.values()])
    _, group_of = np.unique([group for fault in gains for group in groups[fault]], return_inverse=True)
    group_weights = np.bincount(group_of, weights)
    group_means = np.bincount(group_of, weights * table.mean(0)) / group_weights
    seeds = over_seeds(list(table @ weights), confidence)
    half = math.hypot(seeds.high - seeds.mean, _spread(group_means, confidence) * np.linalg.norm(group_weights))
    return Interval(seeds.mean, seeds.mean - half, seeds.mean + half)


def between_runs(
    ours: Mapping[str, NDArray[np.float64]],
    theirs: Mapping[str, NDArray[np.float64]],
    groups: Mapping[str, Sequence[Hashable]],
    confidence: float,
) -> Interval:
    """The same for the difference of two sets of runs. Seeds are paired if they are equally many."""
    by_seed = np.mean([table.mean(1) for table in theirs.values()], axis=0)
    if len(by_seed) == len(next(iter(ours.values()))):
        return over_seeds_and_groups({fault: ours[fault] - theirs[fault] for fault in ours}, groups, confidence)
    gain = over_seeds_and_groups({fault: ours[fault] - theirs[fault].mean(0) for fault in ours}, groups, confidence)
    their_luck = over_seeds(list(by_seed), confidence)
    half = math.hypot(gain.high - gain.mean, their_luck.high - their_luck.mean)
    return Interval(gain.mean, gain.mean - half, gain.mean + half)


def _spread(values: ArrayLike, confidence: float) -> float:
    """The standard deviation times Student's t. One value has none."""
    from scipy.special import stdtrit

    count = np.size(values)
    return float(stdtrit(count - 1, (1 + confidence) / 2) * np.std(np.asarray(values), ddof=1)) if count > 1 else 0
