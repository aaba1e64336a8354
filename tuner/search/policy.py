"""What to do next. A function of the state alone: it has no clock, no I/O and no memory of its own."""

import math
from collections.abc import Sequence

from tuner.search import finals, places, sampler
from tuner.search.budget import Budget
from tuner.search.events import Birth
from tuner.search.forks import first_job, should_wait_for_kin
from tuner.search.jobs import Close, Job, Score, Train
from tuner.search.problem import Problem
from tuner.search.state import Study, SweepState, Trial

Decisions = Sequence[Job | Close]


def is_done(state: SweepState) -> bool:
    """Whether nothing is left that a worker could do."""
    ended = (finals.is_finished(state, s) or finals.blocking_failure(state, s) for s in state.studies.values())
    return state.out_of_budget or all(ended)


def next_jobs(state: SweepState, workers: int) -> Decisions:
    """One job, or up to `workers` new trials from one batch of proposals. None at all means wait, or done."""
    if state.out_of_budget:
        return []
    studies, budget = sorted(state.studies.values(), key=_effort), Budget(state)
    batch = math.ceil(workers / len(studies))
    for study in studies:
        if jobs := _continue_interrupted(study):
            return jobs
    for study in studies:
        if decisions := _hold_finals(state, study) if state.is_closed(study) else _search(state, study, budget, batch):
            return decisions
    return []


def _search(state: SweepState, study: Study, budget: Budget, batch: int) -> Decisions:
    """Finish what is promising before starting anything new."""
    has_budget = state.limits.seconds is not None
    if study.problem.fixed:
        return _start_fixed_recipe(study) or _close(study)
    if not study.trials:  # Under a budget the reference does not pause, since its epochs time the late stages.
        return [first_job(study, Birth("reference", study.problem.reference), to_end=has_budget)]
    free = places.free_places(state, study)
    return (
        _promote(study, budget)
        or _fork(study, budget, free, batch)
        or _propose(study, budget, free, batch)
        or _finish_leaders(study, budget, spend_the_rest=free > 0 and has_budget)
        or _finish_reference(study)
        or _start_control(state, study)
        or _close(study)
    )


def _continue_interrupted(study: Study) -> Decisions:
    """Epochs that are agreed, but have no worker."""
    return [Train(study.name, t.number, t.until) for t in study.trials if t.pending and not t.running][:1]


def _start_fixed_recipe(study: Study) -> Decisions:
    started = {trial.birth.name for trial in study.trials}
    births = [Birth("fixed", params, name) for name, params in study.problem.fixed.items() if name not in started]
    return _first_that_need_not_wait(study, births)


def _promote(study: Study, budget: Budget) -> Decisions:
    """A paused trial in the top share of its rung goes on to the next."""
    for trial in _leaders(study, at_least=0):
        job = _to_next_rung(study, trial)
        if budget.cost(study, trial.timeline, trial.position, job.until) <= budget.to_explore:
            return [job]
    return []


def _fork(study: Study, budget: Budget, free: float, batch: int) -> Decisions:
    """New late settings for the best trial that has reached the point where they begin."""
    if (rung := places.fork_rung(study)) is None or free <= 0:
        return []
    parents = study.ranked(rung)
    if places.proposals_left(study, free) > 0:
        due = places.early_forks_due(study, free, len(parents))
    else:
        due = 0 if _may_get_a_better_parent(study, rung) else batch
    if due <= 0:
        return []
    late = study.problem.late_dimensions
    parent = next((each for each in parents if sampler.untried(late, sampler.siblings(study, each))), None)
    if parent is None:
        return []
    count = budget.affordable(min(due, free, batch), each=budget.cost(study, parent.timeline, rung, parent.end))
    proposals = sampler.propose_forks(study, parent, rung, count) if count else []
    return _first_jobs(study, [Birth("fork", params, origin=parent.number) for params in proposals])


def _propose(study: Study, budget: Budget, free: float, batch: int) -> Decisions:
    """New trials, each as far as the first rung."""
    first_rung = budget.cost(study, study.reference.timeline, 0, study.problem.rungs[0])
    count = budget.affordable(min(batch, places.proposals_left(study, free)), each=first_rung)
    proposals = sampler.propose(study, count) if count else []
    return _first_jobs(study, [Birth("proposal", params) for params in proposals])


def _finish_leaders(study: Study, budget: Budget, *, spend_the_rest: bool) -> Decisions:
    """No more trials will start, so the best of each rung go on even if the rung is thinly filled."""
    worst_finalist = min((trial.score for trial in finals.finalists(study)), default=math.inf)
    paused = [trial for trial in study.trials if trial.paused and not trial.running]
    paused.sort(key=lambda trial: (-trial.position, -trial.score))
    worthy = _leaders(study, at_least=study.problem.finalists)
    worthy += [trial for trial in paused if trial.score > worst_finalist and trial.has_its_own_best]
    if spend_the_rest and not study.busy:
        worthy += paused
    allowance = budget.for_leaders(study)
    return [_to_next_rung(study, trial) for trial in worthy if budget.to_finish(study, trial) <= allowance][:1]


def _finish_reference(study: Study) -> Decisions:
    """It trains to its end however it ranks. Left until now, it does so beside the last leader, on an idle worker."""
    reference = study.reference
    return [Train(study.name, reference.number, reference.end)] if reference.paused and not reference.running else []


def _start_control(state: SweepState, study: Study) -> Decisions:
    """One branch of each finalist goes on without a discriminator."""
    without_adversary = study.problem.without_adversary
    is_searching = any(trial.pending for trial in study.having("reference", "proposal", "fork"))
    if without_adversary is None or is_searching or len(study.searched) >= places.trial_limit(state, study):
        return []
    controlled = {trial.birth.origin for trial in study.having("control")}
    for trial in finals.finalists(study, controls=False):
        if trial.timeline.has_adversary and trial.number not in controlled:
            birth = Birth("control", {**trial.params, **without_adversary}, origin=trial.number)
            return [first_job(study, birth, to_end=True)]
    return []


def _close(study: Study) -> Decisions:
    return [] if any(trial.pending or trial.running for trial in study.trials) else [Close(study.name)]


def _hold_finals(state: SweepState, study: Study) -> Decisions:
    """The reruns, and only then the test split."""
    if any(trial.pending for trial in study.searched):
        return []
    if jobs := _first_that_need_not_wait(study, finals.due_reruns(study)):
        return jobs
    if study.busy or finals.blocking_failure(state, study):
        return []
    return [Score(study.name, t.number, champion) for t, champion in finals.unscored(study) if not t.running][:1]


def kept_share(problem: Problem, rung: int) -> float:
    """The share of a rung's trials that is promoted. The longer the way to the next rung, the fewer take it."""
    next_rung = next((later for later in problem.rungs if later > rung), rung)
    return 0.5 * rung / next_rung


def _leaders(study: Study, *, at_least: int) -> list[Trial]:
    """Paused trials in the top share of their rung, or among its best `at_least` challengers; latest rung first."""
    found = []
    for rung in reversed(study.problem.rungs[:-1]):
        ranked = study.ranked(rung)
        top = ranked[: int(len(ranked) * kept_share(study.problem, rung))]
        if not any(trial.pending and trial.position < rung for trial in study.challengers):
            top += [trial for trial in ranked if not trial.is_reference][:at_least]
        found += [trial for trial in top if trial.paused and not trial.running and trial.position == rung]
    return found


def _may_get_a_better_parent(study: Study, rung: int) -> bool:
    on_their_way = [trial for trial in study.trials if trial.pending]
    return any(t.position < rung for t in (*on_their_way, *_leaders(study, at_least=study.problem.finalists)))


def _effort(study: Study) -> int:
    return study.epochs + sum(trial.until - trial.position for trial in study.trials if trial.pending)


def _to_next_rung(study: Study, trial: Trial) -> Train:
    return Train(study.name, trial.number, next(rung for rung in study.problem.rungs if rung > trial.position))


def _first_jobs(study: Study, births: list[Birth]) -> Decisions:
    return [first_job(study, birth, to_end=False, offset=index) for index, birth in enumerate(births)]


def _first_that_need_not_wait(study: Study, births: list[Birth]) -> Decisions:
    ready = next((birth for birth in births if not should_wait_for_kin(study, birth)), None)
    return [first_job(study, ready, to_end=True)] if ready else []
