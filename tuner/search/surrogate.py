"""An Optuna sampler that learns from every rung.

Optuna's own `GPSampler` would refit its model for each proposal, and optimise the progress as if it could be chosen.
Here one fit serves a whole batch, and candidates are judged by what they would score at the end of their training.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from tuner.search.dimensions import Axis, Floats
from tuner.search.events import Params
from tuner.search.gaussian_process import LEAST_NOISE, GaussianProcess

OBSERVATIONS_FOR_A_MODEL = 9
_NEIGHBOURHOOD = 0.25
_OPTIMISM = 2.0
"""Candidates are ranked by their predicted score plus this many standard deviations."""
_EARLIER_FIRST = 3
"""How many of the earlier sweeps' best recipes are tried as they are."""
_REACH = 0.8
_SHORTLIST = 96
_CANDIDATES = 256


@dataclass(frozen=True)
class Knowledge:
    """What the trials so far say about where to look."""

    start: Params
    """Where the search begins."""
    tried: Sequence[Params]
    in_flight: Sequence[Params]
    observed: Sequence[tuple[Params, float, float]]
    """Parameters, the progress of their training from 0 to 1, and their score there."""
    earlier: Sequence[tuple[Params, float]] = ()
    """What other sweeps tried, best first, with its standing there."""

    @property
    def best_guess(self) -> Params:
        """What the first proposals set out from: the leader of the first rung, as soon as there is one."""
        if not self.observed:
            return self.earlier[0][0] if self.earlier else self.start
        params, *_ = min(self.observed, key=lambda observation: (observation[1], -observation[2]))
        return params


class RungSampler(BaseSampler):
    """Proposes one batch of trials. Its points have a column for each dimension, and a last one for the progress."""

    def __init__(self, dimensions: Mapping[str, BaseDistribution], knowledge: Knowledge, seed: int) -> None:
        self._dimensions = dict(dimensions)
        self._axes = {name: Axis(dimension) for name, dimension in dimensions.items()}
        self._is_ordered = np.array([*(axis.is_ordered for axis in self._axes.values()), True])
        self._random = np.random.default_rng(seed)
        self._tried = set(map(_identity, self._points(knowledge.tried)))
        self._in_flight = self._points(knowledge.in_flight)
        self._start = self._points([knowledge.best_guess])
        known_good = self._points([params for params, _ in knowledge.earlier[:_EARLIER_FIRST]])
        self._known_good = self._at_the_end(known_good)
        self._model: GaussianProcess | None = None
        if len(knowledge.observed) >= OBSERVATIONS_FOR_A_MODEL:
            params, progress, scores = zip(*knowledge.observed)
            points = self._points(params, beyond=True)
            points[:, -1] = progress
            self._model = GaussianProcess(points, _warped(scores), self._is_ordered, self._prior(knowledge))
            self._shortlist = self._explore(points)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """All dimensions are sampled together."""
        return self._dimensions

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: Any) -> dict[str, Any]:
        """The most promising point that has not been tried."""
        candidates = self._by_promise() if self._model else self._first_points()
        point = self._first_untried(np.vstack([self._known_good, candidates]))
        self._tried.add(_identity(point))
        self._in_flight = np.vstack([self._in_flight, point])
        return {name: axis.value(position) for (name, axis), position in zip(self._axes.items(), point)}

    def sample_independent(self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: Any) -> Any:
        """Optuna asks for this only if `sample_relative` has left a dimension out."""
        return self._axes[param_name].value(self._random.random())

    def _prior(self, knowledge: Knowledge) -> GaussianProcess | None:
        if not knowledge.earlier:
            return None
        params, standings = zip(*knowledge.earlier)
        return GaussianProcess(self._points(params, beyond=True), np.array(standings), self._is_ordered)

    def _first_points(self) -> Floats:
        """Most of the way from the start to random points."""
        points = self._anywhere(64)
        return self._at_the_end(np.where(self._is_ordered, self._start + _REACH * (points - self._start), points))

    def _by_promise(self) -> Floats:
        """The shortlist, best first. Trials in flight count as seen, which moves a batch apart."""
        assert self._model is not None
        mean, variance = self._model.predict(self._shortlist)
        among = self._model.covariance(self._in_flight, self._in_flight) + LEAST_NOISE * np.eye(len(self._in_flight))
        across = self._model.covariance(self._in_flight, self._shortlist)
        variance -= (across * np.linalg.solve(among, across)).sum(0)
        return self._shortlist[np.argsort(-mean - _OPTIMISM * np.sqrt(variance.clip(0)), kind="stable")]

    def _explore(self, observed: Floats) -> Floats:
        """Climb the upper confidence bound at ever smaller scales, and keep the best points of each scale."""
        best = self._best(np.vstack([self._around(observed, len(observed), 0), self._start]), 5)
        first = np.vstack([self._anywhere(_CANDIDATES), self._around(best, _CANDIDATES, _NEIGHBOURHOOD)])
        kept = [self._best(first, _SHORTLIST)]
        for scale in (0.15, 0.07):
            kept.append(self._best(self._around(kept[-1][:12], _CANDIDATES, scale), _SHORTLIST))
        return np.vstack(kept)

    def _best(self, points: Floats, count: int) -> Floats:
        assert self._model is not None
        mean, variance = self._model.predict(points)
        return points[np.argsort(-mean - _OPTIMISM * np.sqrt(variance), kind="stable")[:count]]

    def _anywhere(self, count: int) -> Floats:
        return self._at_the_end(self._random.random((count, len(self._is_ordered))))

    def _around(self, centres: Floats, count: int, scale: float) -> Floats:
        origins = centres[np.arange(count) % len(centres)]
        moved = (origins + scale * self._random.standard_normal(origins.shape)).clip(0, 1)
        redrawn = np.where(self._random.random(origins.shape) < scale, self._anywhere(count), origins)
        return self._at_the_end(np.where(self._is_ordered, moved, redrawn))

    def _at_the_end(self, points: Floats) -> Floats:
        """The nearest real points, at the end of their training."""
        columns = [axis.snapped(column) for axis, column in zip(self._axes.values(), points.T)]
        return np.column_stack([*columns, np.ones(len(points))])

    def _first_untried(self, points: Floats) -> Floats:
        """If all have been tried, a random point takes their place."""
        for _ in range(200):
            for point in points:
                if _identity(point) not in self._tried:
                    return np.asarray(point)
            points = self._anywhere(_CANDIDATES)
        return np.asarray(points[0])

    def _points(self, rows: Sequence[Params], *, beyond: bool = False) -> Floats:
        points = [[*(axis.position(row[name], beyond=beyond) for name, axis in self._axes.items()), 1] for row in rows]
        return np.array(points, np.float64).reshape(len(rows), len(self._is_ordered))


def _identity(point: Floats) -> tuple[int, ...]:
    """Values within a thousandth of their range count as the same."""
    return tuple(np.round(1000 * point[:-1] + 1e-6).astype(int))


def _warped(scores: Sequence[float]) -> Floats:
    """Standardised, with the low tail drawn in: a few disasters must not flatten the differences near the top."""
    shortfall = max(scores) - np.array(scores)
    values = -np.log(shortfall + np.median(shortfall) + 1e-9)
    return np.asarray((values - values.mean()) / max(values.std(), 1e-9))
