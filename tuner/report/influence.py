"""Which settings mattered."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.config.measures import MEASURES
from tuner.config.space import Dimension
from tuner.report.charts import Axis, Chart
from tuner.search.dimensions import contains
from tuner.search.state import Study, Trial

ENOUGH_TRIALS = 12
_MOST_DOTS = 300


@dataclass(frozen=True)
class Influence:
    """How much one setting mattered."""

    setting: str
    importance: float | None
    """Its share among the settings that start at the same time. None if too few trials tried it."""
    trials: int
    chart: Chart | None


def influences(study: Study, search: dict[str, Dimension], best: Trial | None) -> list[Influence]:
    """Early settings are judged at the first rung, which every trial reaches. Late ones by what phase 2 added."""
    problem, found = study.problem, []
    if not problem.rungs or not study.trials:
        return []
    first, parting = problem.rungs[0], study.reference.timeline.stages[1].start
    early = {t: t.at_rung[first] for t in study.having("reference", "proposal", "by hand") if first in t.at_rung}
    late = {
        t: max(e.score for e in t.history if e.epoch > parting) - max(e.score for e in t.history if e.epoch <= parting)
        for t in study.having("reference", "proposal", "by hand", "fork")
        if t.complete and t.position > parting
    }
    measure = MEASURES[problem.objective].label
    kinds = (False, early, f"{measure} by epoch {first}"), (True, late, f"{measure} gained in phase 2")
    for is_late, values, label in kinds:
        keys = [key for key in search if (key in problem.late) == is_late]
        shares = _importances(study, keys, values)
        group = [Influence(k, shares.get(k), len(values), _scatter(k, search[k], values, label, best)) for k in keys]
        found += sorted(group, key=lambda influence: -(influence.importance or 0))
    return found


def _importances(study: Study, keys: list[str], values: dict[Trial, float]) -> dict[str, float]:
    dimensions = {key: study.problem.dimensions[key] for key in keys}
    inside = {t: v for t, v in values.items() if all(contains(d, t.params[key]) for key, d in dimensions.items())}
    if not keys or len(inside) < ENOUGH_TRIALS:
        return {}
    ranks = np.searchsorted(sorted(inside.values()), list(inside.values()))
    explained = {key: _explained([trial.params[key] for trial in inside], ranks) for key in keys}
    return {key: share / (sum(explained.values()) or 1) for key, share in explained.items()}


def _explained(settings: list[Any], ranks: NDArray[np.intp]) -> float:
    """The share of the ranks' variance that lies between groups of like settings, beyond what chance gives.

    Optuna's PED-ANOVA asks where the best trials crowd, and so overlooks a setting once the search has settled on it.
    """
    if _are_numbers(settings) and len(set(settings)) > (bins := math.isqrt(len(settings))):
        settings = list(np.searchsorted(sorted(settings), settings) * bins // len(settings))
    groups = [ranks[[each == value for each in settings]] for value in dict.fromkeys(settings)]
    if len(groups) == len(ranks) or not ranks.var():
        return 0
    within = sum(len(group) * group.var() for group in groups) / (len(ranks) - len(groups))
    return max(0, float(1 - within / ranks.var(ddof=1)))


def _scatter(
    key: str, dimension: Dimension, values: dict[Trial, float], label: str, best: Trial | None
) -> Chart | None:
    values = {trial: value for trial, value in values.items() if trial.params[key] is not None}
    trials = list(values)[:: 1 + len(values) // _MOST_DOTS]
    if len(trials) < 2 or not _are_numbers(dimension.landmarks):
        return None
    numbers = [*dimension.landmarks, *(trial.params[key] for trial in trials)]
    x, y = Axis.around(key, numbers, log=dimension.log and min(numbers) > 0), Axis.around(label, values.values())
    chart = Chart(x, y, 280, 180)
    for trial in [*trials, *([best] if best in values else [])]:
        style = "best" if trial is best else "reference" if trial.is_reference else "other"
        chart.dot(style, (trial.params[key], values[trial]), f"trial {trial.number}")
    return chart


def _are_numbers(values: Any) -> bool:
    return all(type(value) in (int, float) for value in values)
