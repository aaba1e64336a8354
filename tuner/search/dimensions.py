"""Questions about Optuna's distributions."""

import math
from collections.abc import Iterable
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution


def contains(dimension: BaseDistribution, value: Any) -> bool:
    try:
        return dimension._contains(dimension.to_internal_repr(value))
    except (ValueError, TypeError):  # The reference may leave a setting unset.
        return False


def size(dimensions: Iterable[BaseDistribution]) -> float:
    """How many different points the dimensions hold."""
    counts = []
    for dimension in dimensions:
        if isinstance(dimension, CategoricalDistribution):
            counts.append(float(len(dimension.choices)))
        elif isinstance(dimension, FloatDistribution | IntDistribution):
            counts.append(round((dimension.high - dimension.low) / dimension.step) + 1 if dimension.step else math.inf)
    return math.prod(counts)
