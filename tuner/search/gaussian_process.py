"""Gaussian-process regression on the unit cube, with a Matérn 5/2 kernel and a length scale for each column."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from tuner.search.dimensions import Floats

LEAST_NOISE = 1e-3
_FIRST_TRUST = 2.0
"""How many observations' worth of agreement a prior starts with."""


class GaussianProcess:
    """Fitted to standardised values. In a column that is not ordered, any two different values are 1 apart."""

    def __init__(
        self, points: Floats, values: Floats, is_ordered: NDArray[np.bool_], prior: "GaussianProcess | None" = None
    ) -> None:
        """It expects the values to follow those of `prior`, as far as they have done so."""
        self._points, self._is_ordered, self._prior, self._trust, self._offset = points, is_ordered, prior, 1.0, 0.0
        if prior:
            self._offset = float(self._expected(points).mean())
            guess = self._expected(points)
            self._trust = float(np.clip((guess @ values + _FIRST_TRUST) / (guess @ guess + _FIRST_TRUST), 0, 1))
        self._values = values - self._expected(points)
        gaps = np.square(points[:, None] - points)
        self._gaps = np.where(is_ordered, gaps, gaps > 1e-12)
        count = points.shape[1] + 2
        fit = minimize(self._misfit, np.zeros(count), jac=True, bounds=[(-12, 8)] * count, options={"gtol": 0.1})
        self._misfit(fit.x)

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance at each point."""
        across = self._kernel(points, self._points)
        variance = self._scale - (across @ self._inverse * across).sum(1)
        return self._expected(points) + across @ self._weights, variance.clip(0)

    def covariance(self, first: Floats, second: Floats) -> Floats:
        """How what is still unknown at the first points goes with that at the second."""
        known = self._kernel(first, self._points) @ self._inverse @ self._kernel(self._points, second)
        return self._kernel(first, second) - known

    def _expected(self, points: Floats) -> Floats:
        return self._trust * (self._prior.predict(points)[0] - self._offset) if self._prior else np.zeros(len(points))

    def _kernel(self, first: Floats, second: Floats) -> Floats:
        squares = cdist(first, second, "sqeuclidean", w=self._sharpness * self._is_ordered)
        for column in np.flatnonzero(~self._is_ordered):
            squares += self._sharpness[column] * (np.abs(first[:, None, column] - second[:, column]) > 1e-6)
        return self._scale * _matern(np.sqrt(5 * squares))

    def _misfit(self, logs: Floats) -> tuple[float, Floats]:
        """Take on these parameters, and return their negative log posterior with its gradient."""
        *sharpness, scale, extra_noise = np.exp(logs)
        self._sharpness, self._scale, noise = np.array(sharpness), float(scale), extra_noise + LEAST_NOISE
        distance = np.sqrt(5 * (self._gaps @ self._sharpness))
        kernel, identity = scale * _matern(distance), np.eye(len(distance))
        factor = cho_factor(kernel + noise * identity)
        self._inverse: Floats = cho_solve(factor, identity)
        self._weights = self._inverse @ self._values
        misfit = self._values @ self._weights / 2 + np.log(factor[0].diagonal()).sum()
        by_kernel = (self._inverse - np.outer(self._weights, self._weights)) / 2
        by_squared_distance = by_kernel * scale * -5 / 6 * (1 + distance) * np.exp(-distance)

        # Optuna's priors: length scales near 1, a Gamma(2, 1) scale and a Gamma(1.1, 30) noise.
        misfit += 0.1 * (self._sharpness + 1 / self._sharpness).sum() + scale - np.log(scale)
        misfit += 30 * noise - 0.1 * np.log(noise)
        by_sharpness = np.tensordot(by_squared_distance, self._gaps, 2) + 0.1 * (1 - self._sharpness**-2)
        by_log_scale = (by_kernel * kernel).sum() + scale - 1
        by_noise = by_kernel.trace() + 30 - 0.1 / noise
        return float(misfit), np.array([*(by_sharpness * self._sharpness), by_log_scale, by_noise * extra_noise])


def _matern(distance: Floats) -> Floats:
    return (1 + distance + distance**2 / 3) * np.exp(-distance)
