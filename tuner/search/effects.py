"""Which settings clearly moved the trials' standing, and in which direction."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tuner.search.dimensions import Axis, Floats
from tuner.search.standing import late_standings, standings
from tuner.search.state import Study, Trial

LEAST_TRIALS = 6
_FALSE_ALARMS = 0.04
"""The chance that pure noise shows any clear effect: among the early settings, and again among the late ones."""
_SHUFFLES, _RESAMPLES = 500, 100


@dataclass(frozen=True)
class Effect:
    """What one setting explains of the order of the trials."""

    setting: str
    share: float
    """Of the variance, beyond what chance gives, once the settings that clearly explain more have had theirs."""
    low: float
    high: float
    """The ends of the share's 90% interval."""
    is_clear: bool
    peak: float | None
    """Where along its range, from 0 to 1, the fitted standing is highest. Names have no order, and so no peak."""


def effects(study: Study) -> dict[str, Effect]:
    """For the settings that enough trials have tried. Forks count only for the late ones."""
    problem = study.problem
    if not problem.dimensions or not study.trials:
        return {}
    early = [key for key in problem.dimensions if key not in problem.late]
    found = _stepwise(study, early, standings(study, study.having("reference", "proposal", "by hand")))
    return found | _stepwise(study, list(problem.late_dimensions), late_standings(study))


def _stepwise(study: Study, keys: list[str], standing: Mapping[Trial, float]) -> dict[str, Effect]:
    """Test the strongest setting against the strongest of each shuffle. If it is clear, take it out and repeat."""
    if len(standing) < LEAST_TRIALS:
        return {}
    random, values, found = np.random.default_rng(0), np.array(list(standing.values())), dict[str, Effect]()
    curves = {key: _Curve(Axis(study.problem.dimensions[key]), [t.params[key] for t in standing]) for key in keys}
    weights, total = random.dirichlet(np.ones(len(values)), _RESAMPLES), values.var() + 1e-12

    def effect(key: str, *, is_clear: bool) -> Effect:
        share, resampled = shares[key], curves[key].resampled(values, weights)
        low, high = (np.quantile(resampled, [0.05, 0.95]) - np.median(resampled) + share).clip(0, 1)
        left = float(values.var() / total)
        return Effect(key, left * share, left * float(low), left * float(high), is_clear, curves[key].peak(values))

    while curves:
        shuffled = random.permuted(np.tile(values, (_SHUFFLES, 1)), axis=1)
        by_chance = np.max([curve.share(shuffled) for curve in curves.values()], axis=0)
        shares = {key: float(curve.share(values)) for key, curve in curves.items()}
        strongest = max(shares, key=shares.__getitem__)
        if (by_chance >= shares[strongest] - 1e-9).mean() > _FALSE_ALARMS:
            return found | {key: effect(key, is_clear=False) for key in curves}
        found[strongest] = effect(strongest, is_clear=True)
        values = values - curves.pop(strongest).fitted(values)
    return found


class _Curve:
    """A parabola through one setting's values, or a mean for each of its names."""

    def __init__(self, axis: Axis, settings: list[object]) -> None:
        self._is_ordered, self._positions = axis.is_ordered, np.array([axis.position(value) for value in settings])
        if axis.is_ordered:
            design = np.vander(self._positions, 3)
        else:
            design = (self._positions[:, None] == np.unique(self._positions)).astype(float)
        directions, strengths, _ = np.linalg.svd(design, full_matrices=False)
        self._basis = directions[:, strengths > 1e-6]

    def fitted(self, values: Floats) -> Floats:
        return np.asarray(values @ self._basis @ self._basis.T)

    def share(self, values: Floats) -> Floats:
        """The adjusted R², for each row of values."""
        count, terms = self._basis.shape
        if count <= terms:
            return np.zeros(values.shape[:-1])
        left = np.square(values - self.fitted(values)).sum(-1) / (count - terms)
        return np.asarray((1 - left / (values.var(-1, ddof=1) + 1e-12)).clip(0))

    def resampled(self, values: Floats, weights: Floats) -> Floats:
        """R² under each row of weights for the trials: the Bayesian bootstrap."""
        weighted = weights[:, None] * self._basis.T
        terms = np.linalg.solve(weighted @ self._basis, (weighted @ values)[..., None])[..., 0]
        left, spread = values - terms @ self._basis.T, values - (weights @ values)[:, None]
        return np.asarray(1 - (weights * left**2).sum(1) / ((weights * spread**2).sum(1) + 1e-12))

    def peak(self, values: Floats) -> float | None:
        return float(self._positions[self.fitted(values).argmax()]) if self._is_ordered else None
