"""Proposing trials. Each batch comes from an in-memory Optuna study, whose sampler sees every rung's scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import optuna
from optuna.distributions import BaseDistribution
from threadpoolctl import ThreadpoolController

from tuner.search.dimensions import lies_along, size
from tuner.search.events import Params
from tuner.search.state import Study, Trial

MAX_OBSERVATIONS = 120
"""A Gaussian process costs the cube of this, so it is what keeps a proposal's time flat."""
_MAX_PENDING = 64


@dataclass(frozen=True)
class _Observation:
    trial: Trial
    epoch: int
    value: float


def propose(study: Study, count: int) -> list[Params]:
    """Complete parameters for up to `count` new trials."""
    trials = [trial for trial in _comparable(study) if trial.birth.role != "fork"]
    seen = [_Observation(trial, epoch, score) for trial in trials for epoch, score in trial.at_rung.items()]
    return _ask(study, study.problem.dimensions, study.problem.reference, study.searched, trials, seen, count)


def propose_forks(study: Study, parent: Trial, rung: int, count: int) -> list[Params]:
    """New late settings for `parent`. They are judged by what they add to the score at `rung`, where forks part."""
    late = study.problem.late_dimensions
    trials = [trial for trial in _comparable(study) if trial.position >= rung]
    seen = [
        _Observation(trial, later - rung, score - trial.best_score_until(rung))
        for trial in trials
        for later, score in trial.at_rung.items()
        if later > rung
    ]
    family = siblings(study, parent)
    proposals = _ask(study, late, parent.params, family, trials, seen, count, study.problem.rungs[-1] - rung)
    return [{**parent.params, **proposal} for proposal in proposals]


def _comparable(study: Study) -> list[Trial]:
    """A trial by hand that differs in more than the searched settings would only mislead the model."""
    searched = study.problem.dimensions.keys()
    trials = study.having("reference", "proposal", "by hand", "fork")
    return [trial for trial in trials if trial.birth.role != "by hand" or trial.params.keys() <= searched]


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
    return trial.outside.isdisjoint(dimensions)


def _has_a_place(dimensions: Mapping[str, BaseDistribution], trial: Trial) -> bool:
    """A number beyond its range still says something about the range's end."""
    return all(lies_along(dimensions[key], trial.params[key]) for key in trial.outside if key in dimensions)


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
    from tuner.search.surrogate import Knowledge, RungSampler  # It loads SciPy, which reading a sweep need not.

    end = max(2, end or study.problem.rungs[-1])
    # A recipe that diverged counts as the worst at the end of its training, so that its region is avoided.
    worst = min((observation.value for observation in seen), default=0)
    seen = [observation for observation in seen if not observation.trial.diverged]
    seen += [_Observation(trial, end, worst) for trial in trials if trial.diverged]
    seen = _most_telling([observation for observation in seen if _has_a_place(dimensions, observation.trial)])
    knowledge = Knowledge(
        start=start,
        tried=[trial.params for trial in rivals if _inside(dimensions, trial)],
        in_flight=[trial.params for trial in trials if trial.pending and _inside(dimensions, trial)][-_MAX_PENDING:],
        observed=[(each.trial.params, math.log(each.epoch) / math.log(end), each.value) for each in seen],
        earlier=study.problem.findings if dimensions is study.problem.dimensions else (),
    )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = (study.problem.seed * 100_003 + len(study.trials)) % 2**32
    with _thread_pools().limit(limits=1):  # The matrices are small, and the other cores are training.
        batch = optuna.create_study(direction="maximize", sampler=RungSampler(dimensions, knowledge, seed))
        return [batch.ask(dict(dimensions)).params for _ in range(int(min(count, untried(dimensions, rivals))))]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _most_telling(seen: list[_Observation]) -> list[_Observation]:
    """The best observations, the newest, and an even spread of the rest, so that bad regions stay known."""
    if len(seen) <= MAX_OBSERVATIONS:
        return seen
    third = MAX_OBSERVATIONS // 3
    by_value = sorted(seen, key=lambda observation: -observation.value)
    by_age = sorted(by_value[third:], key=lambda observation: -observation.trial.number)
    rest = by_age[third:]
    return [*by_value[:third], *by_age[:third], *(rest[index * len(rest) // third] for index in range(third))]
