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
    if study.problem.fixed:
        return _start_fixed_recipe(study) or _close(study, budget)
    if not study.trials:
        return [first_job(study, Birth("reference", study.problem.reference), to_end=False)]
    free = places.free_places(state, study)
    return (
        _start_by_hand(study)
        or _promote(study, budget)
        or _fork(study, budget, free, batch)
        or _propose(study, budget, free, batch)
        or _finish_leaders(study, budget)
        or _finish_reference(study, budget)
        or _start_control(state, study, budget)
        or _spend_the_rest(study, budget, free > 0 and state.limits.seconds is not None)
        or _close(study, budget)
    )


def _start_by_hand(study: Study) -> Decisions:
    """What the user has asked to try starts whatever the limits."""
    return _first_jobs(study, [Birth("by hand", params) for params in places.waiting_by_hand(study)[:1]])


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
        if budget.can_promote(study, trial, job.until):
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
    count = budget.affordable(min(due, free, batch), each=budget.costs.from_position(study, rung))
    proposals = sampler.propose_forks(study, parent, rung, count) if count else []
    return _first_jobs(study, [Birth("fork", params, origin=parent.number) for params in proposals])


def _propose(study: Study, budget: Budget, free: float, batch: int) -> Decisions:
    """New trials, each as far as the first rung."""
    first_rung = budget.costs.epochs(study, study.reference.timeline, 0, study.problem.rungs[0])
    count = budget.affordable(min(batch, places.proposals_left(study, free)), each=first_rung)
    proposals = sampler.propose(study, count) if count else []
    return _first_jobs(study, [Birth("proposal", params) for params in proposals])


def _finish_leaders(study: Study, budget: Budget) -> Decisions:
    """No more trials will start, so the best of each rung go on even if the rung is thinly filled."""
    count = budget.leaders(study)
    worst_finalist = min((trial.score for trial in finals.finalists(study, count=count)), default=math.inf)
    worthy = _leaders(study, at_least=count)[::-1]
    worthy += [trial for trial in _paused(study) if trial.score > worst_finalist and trial.has_its_own_best]
    return [_to_next_rung(study, trial) for trial in worthy if budget.can_finish(study, trial)][:1]


def _finish_reference(study: Study, budget: Budget) -> Decisions:
    """It trains to its end however it ranks, unless that is out of proportion. It does so beside the last leader."""
    reference = study.reference
    is_due = reference.paused and not reference.running and budget.holds_back_for_reference(study)
    return [Train(study.name, reference.number, reference.end)] if is_due else []


def _start_control(state: SweepState, study: Study, budget: Budget) -> Decisions:
    """One branch of each finalist goes on without a discriminator."""
    without_adversary = study.problem.without_adversary
    is_searching = any(trial.pending for trial in study.searched if trial.birth.role != "control")
    if without_adversary is None or is_searching or len(study.searched) >= places.trial_limit(state, study):
        return []
    if budget.costs.control(study) > budget.for_leaders(study):
        return []
    controlled = {trial.birth.origin for trial in study.having("control")}
    for trial in finals.finalists(study, controls=False, count=budget.plan(study).finalists):
        if trial.timeline.has_adversary and trial.number not in controlled:
            birth = Birth("control", {**trial.params, **without_adversary}, origin=trial.number)
            return [first_job(study, birth, to_end=True)]
    return []


def _spend_the_rest(study: Study, budget: Budget, is_the_limit: bool) -> Decisions:
    """Paused trials get what a budget still pays for. If none is complete, the best goes on whatever it costs."""
    if study.busy:
        return []
    paused = _paused(study)
    if any(trial.complete for trial in study.searched):
        paused = [t for t in paused if (is_the_limit or t.is_reference) and budget.can_finish(study, t)]
    return [Train(study.name, trial.number, trial.end) for trial in paused[:1]]


def _close(study: Study, budget: Budget) -> Decisions:
    is_working = any(trial.pending or trial.running for trial in study.trials)
    return [] if is_working else [Close(study.name, budget.plan_at_close(study))]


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
        everyone = study.ranked(rung)
        ranked = _without_twins(everyone, rung)
        top = ranked[: int(len(everyone) * kept_share(study.problem, rung))]
        if not any(trial.pending and trial.position < rung for trial in study.challengers):
            top += [trial for trial in ranked if not trial.is_reference][:at_least]
        found += [trial for trial in top if trial.paused and not trial.running and trial.position == rung]
    return found


def _without_twins(ranked: list[Trial], rung: int) -> list[Trial]:
    """Equal scores to the last digit mean that the settings made no difference, so one such trial stands for all."""
    first: dict[float, Trial] = {}
    for trial in ranked:
        first.setdefault(trial.at_rung[rung], trial)
    return list(first.values())


def _paused(study: Study) -> list[Trial]:
    """The furthest first, and among those the best."""
    paused = (trial for trial in study.trials if trial.paused and not trial.running)
    return sorted(paused, key=lambda trial: (-trial.position, -trial.at_rung.get(trial.position, trial.score)))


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
