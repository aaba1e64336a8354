"""Proposing trials. Each batch gets its own in-memory Optuna study, with one observation for each trial and rung."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from tuner.search.dimensions import contains, size
from tuner.search.events import Params
from tuner.search.state import Study, Trial

MAX_OBSERVATIONS = 120
"""A Gaussian process costs the cube of this, so it is what keeps a proposal's time flat."""
_MAX_PENDING = 64
_PROGRESS = "progress"


@dataclass(frozen=True)
class _Observation:
    trial: Trial
    epoch: int
    value: float


def propose(study: Study, count: int) -> list[Params]:
    """Complete parameters for up to `count` new trials."""
    trials = study.having("reference", "proposal")
    seen = [_Observation(trial, epoch, score) for trial in trials for epoch, score in trial.at_rung.items()]
    return _ask(study, study.problem.dimensions, study.problem.reference, study.searched, trials, seen, count)


def propose_forks(study: Study, parent: Trial, rung: int, count: int) -> list[Params]:
    """New late settings for `parent`. They are judged by what they add to the score at `rung`, where forks part."""
    late = {key: dimension for key, dimension in study.problem.dimensions.items() if key in study.problem.late}
    trials = [trial for trial in study.having("reference", "proposal", "fork") if trial.position >= rung]
    seen = [
        _Observation(trial, later - rung, score - max((e.score for e in trial.history if e.epoch <= rung), default=0))
        for trial in trials
        for later, score in trial.at_rung.items()
        if later > rung
    ]
    family = siblings(study, parent)
    proposals = _ask(study, late, parent.params, family, trials, seen, count, study.problem.rungs[-1] - rung)
    return [{**parent.params, **proposal} for proposal in proposals]


def siblings(study: Study, parent: Trial) -> list[Trial]:
    """The trials that differ from `parent` in late settings at most."""
    early = [key for key in study.problem.dimensions if key not in study.problem.late]
    return [trial for trial in study.searched if all(trial.params[key] == parent.params[key] for key in early)]


def untried(dimensions: Mapping[str, BaseDistribution], trials: Sequence[Trial]) -> float:
    """How many points of these dimensions no trial has taken."""
    if (total := size(dimensions.values())) > 10 * len(trials):
        return total - len(trials)
    return total - len({tuple(t.params[key] for key in dimensions) for t in trials if _inside(dimensions, t)})


def _inside(dimensions: Mapping[str, BaseDistribution], trial: Trial) -> bool:
    drawn = trial.birth.role == "proposal"
    return drawn or all(contains(dimension, trial.params[key]) for key, dimension in dimensions.items())


def _ask(
    study: Study,
    dimensions: Mapping[str, BaseDistribution],
    start: Params,
    rivals: Sequence[Trial],
    trials: Sequence[Trial],
    seen: list[_Observation],
    count: int,
    end: int | None = None,
) -> list[Params]:
    from tuner.search.surrogate import RungSampler  # It loads torch, which reading a sweep must not.

    end = max(2, end or study.problem.rungs[-1])
    space = {key: _ordered(dimension) for key, dimension in dimensions.items()}
    space[_PROGRESS] = FloatDistribution(0, 1)

    def point(params: Params, epoch: int = end) -> dict[str, Any]:
        coded = {key: _encode(dimension, params[key]) for key, dimension in dimensions.items()}
        return coded | {_PROGRESS: math.log(epoch) / math.log(end)}

    # A recipe that diverged counts as the worst at the end of its training, so that its region is avoided.
    worst = min((observation.value for observation in seen), default=0)
    seen = [observation for observation in seen if not observation.trial.diverged]
    seen += [_Observation(trial, end, worst) for trial in trials if trial.diverged]
    seen = _most_telling([observation for observation in seen if _inside(dimensions, observation.trial)])
    pending = [trial for trial in trials if trial.pending and _inside(dimensions, trial)][-_MAX_PENDING:]

    tried = [point(trial.params) for trial in rivals if _inside(dimensions, trial)]
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = RungSampler(space, point(start), tried, (study.problem.seed * 100_003 + len(study.trials)) % 2**32)
    view = optuna.create_study(direction="maximize", sampler=sampler)
    for each in seen:
        view.add_trial(create_trial(params=point(each.trial.params, each.epoch), distributions=space, value=each.value))
    for trial in pending:
        view.add_trial(create_trial(state=TrialState.RUNNING, params=point(trial.params), distributions=space))
    asked = [view.ask(space).params for _ in range(int(min(count, untried(dimensions, rivals))))]
    return [{key: _decode(dimension, params[key]) for key, dimension in dimensions.items()} for params in asked]


def _most_telling(seen: list[_Observation]) -> list[_Observation]:
    """The best observations, the newest, and an even spread of the rest, so that bad regions stay known."""
    if len(seen) <= MAX_OBSERVATIONS:
        return seen
    third = MAX_OBSERVATIONS // 3
    by_value = sorted(seen, key=lambda observation: -observation.value)
    by_age = sorted(by_value[third:], key=lambda observation: -observation.trial.number)
    rest = by_age[third:]
    return [*by_value[:third], *by_age[:third], *(rest[index * len(rest) // third] for index in range(third))]


def _levels(dimension: BaseDistribution) -> list[Any]:
    """The sorted choices, if they are numbers. A model should know that 32 lies between 16 and 64."""
    if isinstance(dimension, CategoricalDistribution) and all(type(c) in (int, float) for c in dimension.choices):
        return sorted(dimension.choices)
    return []


def _ordered(dimension: BaseDistribution) -> BaseDistribution:
    return IntDistribution(0, len(levels) - 1) if (levels := _levels(dimension)) else dimension


def _encode(dimension: BaseDistribution, value: Any) -> Any:
    """The nearest point of the ordered dimension. The reference may lie outside the space."""
    if value is None and not contains(dimension, value):  # It leaves the setting unset, so no point is nearest.
        return _middle(_ordered(dimension))
    if levels := _levels(dimension):
        return min(range(len(levels)), key=lambda index: abs(levels[index] - value))
    if isinstance(dimension, FloatDistribution | IntDistribution):
        return type(dimension.low)(min(max(value, dimension.low), dimension.high))
    assert isinstance(dimension, CategoricalDistribution)
    return value if value in dimension.choices else dimension.choices[0]


def _middle(dimension: BaseDistribution) -> Any:
    if isinstance(dimension, FloatDistribution | IntDistribution):
        low, high = dimension.low, dimension.high
        return type(low)(math.sqrt(low * high) if dimension.log else (low + high) / 2)
    assert isinstance(dimension, CategoricalDistribution)
    return dimension.choices[0]


def _decode(dimension: BaseDistribution, value: Any) -> Any:
    if levels := _levels(dimension):
        return levels[value]
    if isinstance(dimension, FloatDistribution):  # Short numbers make recipes that people can read.
        digits = 12 if dimension.step else 4 + round(math.log10(dimension.high / (dimension.high - dimension.low)))
        return min(max(float(f"{value:.{digits}g}"), dimension.low), dimension.high)
    return value
