"""Questions about Optuna's distributions, and their values as points of a unit cube."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

Floats = NDArray[np.float64]


def contains(dimension: BaseDistribution, value: Any) -> bool:
    """Whether a value is one of the dimension's. The reference may lie outside, or leave a setting unset."""
    if isinstance(dimension, CategoricalDistribution):
        return value in dimension.choices
    assert isinstance(dimension, FloatDistribution | IntDistribution)
    if not isinstance(value, int | float) or not dimension.low <= value <= dimension.high:
        return False
    steps = (value - dimension.low) / dimension.step if dimension.step else 0
    return abs(steps - round(steps)) < 1e-8


def lies_along(dimension: BaseDistribution, value: Any) -> bool:
    """Whether a value has a place on the line of a range, if only beyond its ends."""
    is_range = isinstance(dimension, FloatDistribution | IntDistribution)
    return is_range and type(value) in (int, float) and (value > 0 or not getattr(dimension, "log", False))


def size(dimensions: Iterable[BaseDistribution]) -> float:
    """How many different points the dimensions hold."""
    counts = []
    for dimension in dimensions:
        if isinstance(dimension, CategoricalDistribution):
            counts.append(float(len(dimension.choices)))
        elif isinstance(dimension, FloatDistribution | IntDistribution):
            counts.append(round((dimension.high - dimension.low) / dimension.step) + 1 if dimension.step else math.inf)
    return math.prod(counts)


class Axis:
    """One dimension, laid out from 0 to 1. Each choice, and each step of a range, takes an equal stretch."""

    def __init__(self, dimension: BaseDistribution) -> None:
        self._choices: list[Any] = []
        self.is_ordered = True
        if isinstance(dimension, CategoricalDistribution):
            # A model should know that 32 lies between 16 and 64.
            self.is_ordered = all(type(choice) in (int, float) for choice in dimension.choices)
            self._choices = sorted(dimension.choices) if self.is_ordered else list(dimension.choices)
            dimension = IntDistribution(0, len(self._choices) - 1)
        assert isinstance(dimension, FloatDistribution | IntDistribution)
        self._range, self._step = dimension, dimension.step or 0
        self._start, self._end = self._scaled(
            np.array([dimension.low - self._step / 2, dimension.high + self._step / 2])
        )

    def position(self, value: Any, *, beyond: bool = False) -> float:
        """Where a value lies. One from outside gets the nearest place, or with `beyond` one past the end of a range."""
        if beyond and not self._choices and lies_along(self._range, value):
            return float(self._positions(np.array(value)).clip(-1, 2))
        if value in self._choices:
            value = self._choices.index(value)
        elif type(value) not in (int, float) or not self.is_ordered:
            return float(self.snapped(np.array(0.5)))
        elif self._choices:
            value = np.abs(np.array(self._choices) - value).argmin()
        return float(self._positions(np.clip(value, self._range.low, self._range.high)))

    def snapped(self, positions: Floats) -> Floats:
        """The nearest positions that stand for values."""
        return self._positions(self._numbers(positions)) if self._step else positions

    def value(self, position: float) -> Any:
        """The value at a position, with no more digits than matter, so that people can read the recipe."""
        number, low, high = float(self._numbers(np.array(position))), self._range.low, self._range.high
        if self._choices:
            return self._choices[round(number)]
        if isinstance(self._range, IntDistribution):
            return round(number)
        digits = 12 if self._step else 4 + round(math.log10(max(abs(low), abs(high)) / (high - low)))
        return min(max(float(f"{number:.{digits}g}"), low), high)

    def _scaled(self, numbers: Floats) -> Floats:
        return np.log(numbers) if self._range.log else numbers

    def _positions(self, numbers: Floats) -> Floats:
        return np.asarray((self._scaled(numbers) - self._start) / (self._end - self._start))

    def _numbers(self, positions: Floats) -> Floats:
        numbers = self._start + positions * (self._end - self._start)
        numbers = np.exp(numbers) if self._range.log else numbers
        if self._step:
            numbers = self._range.low + np.round((numbers - self._range.low) / self._step) * self._step
        return np.asarray(np.clip(numbers, self._range.low, self._range.high))
