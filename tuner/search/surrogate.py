"""Optuna's Gaussian-process sampler, made to see every rung.

This module alone uses Optuna's internals. `GPSampler` would refit its model for each proposal and optimise
the progress as if it could be chosen. Here one fit serves a whole batch, and candidates are judged by what
they would score at the end of their training.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from optuna import Study
from optuna._gp import gp
from optuna._gp.search_space import SearchSpace
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.samplers import GPSampler
from optuna.trial import FrozenTrial, TrialState

Points = NDArray[np.float64]
"""Rows in Optuna's normalised space. The last column is the progress."""

OBSERVATIONS_FOR_A_MODEL = 9
_NEIGHBOURHOOD = 0.25
_OPTIMISM = 2.0
"""Candidates are ranked by their predicted score plus this many standard deviations."""
_LEAST_NOISE = 1e-3
_SHORTLIST = 96


class RungSampler(GPSampler):
    """Samples `dimensions`, whose last entry is the progress. `start` is where the search begins."""

    def __init__(
        self, dimensions: dict[str, BaseDistribution], start: dict[str, Any], tried: Sequence[dict[str, Any]], seed: int
    ) -> None:
        super().__init__(seed=seed)
        self._dimensions, self._space = dimensions, SearchSpace(dimensions)
        self._random = np.random.default_rng(seed)
        self._start = self._encode([start])
        self._tried = {self._identity(params) for params in tried}
        self._model: gp.GPRegressor | None = None
        self._candidates: Points | None = None

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._dimensions

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        observed = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        running = study.get_trials(deepcopy=False, states=[TrialState.RUNNING])
        pending = self._encode([other.params for other in running if len(other.params) == len(search_space)])
        if len(observed) >= OBSERVATIONS_FOR_A_MODEL:
            if params := self._first_untried(self._by_promise(observed, pending)):
                return params
        elif params := self._first_untried(self._around(self._start, 64, _NEIGHBOURHOOD)):
            return params
        for _ in range(200):
            if params := self._first_untried(self._anywhere(256)):
                return params
        return self._space.get_unnormalized_param(self._anywhere(1)[0])

    def _by_promise(self, observed: list[FrozenTrial], pending: Points) -> Points:
        """Candidates, best first. Trials in flight count as seen, which moves a batch apart."""
        torch.set_num_threads(1)
        if self._model is None or self._candidates is None:
            points, values = (
                self._encode([trial.params for trial in observed]),
                _warped([t.values[0] for t in observed]),
            )
            self._model = gp.fit_kernel_params(
                points, values, self._space.is_categorical, self._log_prior, _LEAST_NOISE, False, gtol=0.1
            )
            self._candidates = self._explore(points)
        mean, covariance = (
            tensor.numpy()
            for tensor in self._model.posterior(torch.from_numpy(np.vstack([pending, self._candidates])), joint=True)
        )
        seen = len(pending)
        among, across = covariance[:seen, :seen] + _LEAST_NOISE * np.eye(seen), covariance[:seen, seen:]
        variance = covariance.diagonal()[seen:] - (across * np.linalg.solve(among, across)).sum(0)
        return self._candidates[np.argsort(-mean[seen:] - _OPTIMISM * np.sqrt(variance.clip(0)), kind="stable")]

    def _explore(self, observed: Points) -> Points:
        """Climb the upper confidence bound at ever smaller scales, and keep the best points of each scale."""
        best = self._best(np.vstack([self._around(observed, len(observed), 0), self._start]), 5)
        kept = [self._best(np.vstack([self._anywhere(256), self._around(best, 256, 0.25)]), _SHORTLIST)]
        for scale in (0.15, 0.07):
            kept.append(self._best(self._around(kept[-1][:12], 256, scale), _SHORTLIST))
        return np.vstack(kept)

    def _best(self, points: Points, count: int) -> Points:
        assert self._model is not None
        mean, variance = self._model.posterior(torch.from_numpy(points))
        return points[np.argsort(-(mean + _OPTIMISM * variance.sqrt()).numpy(), kind="stable")[:count]]

    def _anywhere(self, count: int) -> Points:
        points = self._random.random((count, self._space.dim))
        for column, choices in zip(self._space.discrete_indices, self._space.get_choices_of_discrete_params()):
            points[:, column] = self._random.choice(choices, count)
        points[:, -1] = 1
        return points

    def _around(self, centres: Points, count: int, scale: float) -> Points:
        origins = centres[np.arange(count) % len(centres)]
        points = (origins + scale * self._random.standard_normal(origins.shape)).clip(0, 1)
        redrawn = np.where(self._random.random(origins.shape) < scale, self._anywhere(count), origins)
        points = np.where(self._space.is_categorical, redrawn, points)
        for column, choices in zip(self._space.discrete_indices, self._space.get_choices_of_discrete_params()):
            points[:, column] = choices[np.abs(points[:, column, None] - choices).argmin(1)]
        points[:, -1] = 1
        return points

    def _first_untried(self, points: Points) -> dict[str, Any]:
        for params in map(self._space.get_unnormalized_param, points):
            if self._identity(params) not in self._tried:
                self._tried.add(self._identity(params))
                return params
        return {}

    def _identity(self, params: dict[str, Any]) -> tuple[Any, ...]:
        """Continuous values within a thousandth of their range count as the same."""
        pairs = [(params[name], dimension) for name, dimension in self._dimensions.items()][:-1]
        return tuple(_thousandths(value, d) if isinstance(d, FloatDistribution) else value for value, d in pairs)

    def _encode(self, rows: list[dict[str, Any]]) -> Points:
        return self._space.get_normalized_params(rows, rows)  # type: ignore[arg-type]


def _thousandths(value: float, dimension: FloatDistribution) -> int:
    low, here, high = (math.log(x) if dimension.log else x for x in (dimension.low, value, dimension.high))
    return round((here - low) / (dimension.step or (high - low) / 1000))


def _warped(scores: list[float]) -> NDArray[np.float64]:
    """Standardised, with the low tail drawn in: a few disasters must not flatten the differences near the top."""
    shortfall = max(scores) - np.array(scores)
    values = -np.log(shortfall + np.median(shortfall) + 1e-9)
    return np.asarray((values - values.mean()) / max(values.std(), 1e-9))
