"""What to do next. A function of the state alone: it has no clock, no I/O and no memory of its own."""

import math
from collections.abc import Sequence

from tuner.search import finals, sampler
from tuner.search.budget import Budget
from tuner.search.dimensions import size
from tuner.search.events import Birth
from tuner.search.forks import born, worth_waiting
from tuner.search.jobs import Close, Job, Score, Train
from tuner.search.problem import Problem
from tuner.search.state import State, Study, Trial

SHORT_SEARCH = 32
"""Until this many trials have started, the reference goes past a rung only on a worker that would be idle."""

_PLACES_FOR_A_FORK = 4
"""With this many trials to give, one is a fork, however small their share."""

Decisions = Sequence[Job | Close]


def kept_share(problem: Problem, rung: int) -> float:
    """The share of a rung's trials that is promoted. The longer the way to the next rung, the fewer take it."""
    return 0.5 * rung / next((later for later in problem.rungs if later > rung), rung)


def fork_share(problem: Problem) -> float:
    """The share of the trials that are forks, when both early and late settings are searched."""
    return min(1 / 4, len(problem.late) / len(problem.dimensions) / 2)


def is_done(state: State) -> bool:
    """Whether nothing is left that a worker could do."""
    ended = (finals.is_finished(state, s) or finals.blocking_failure(state, s) for s in state.studies.values())
    return state.out_of_budget or all(ended)


def has_tried_every_point(study: Study) -> bool:
    """Whether more trials could find nothing new."""
    return (
        bool(study.trials) and not study.problem.fixed and not sampler.untried(study.problem.dimensions, study.searched)
    )


def trial_limit(state: State, study: Study) -> float:
    """A limit that covers every point of a finite space tries them all, beside the reference and the controls."""
    limit = state.limits.trials
    return math.inf if limit is None or size(study.problem.dimensions.values()) <= limit else limit


def next_jobs(state: State, workers: int) -> Decisions:
    """One job, or up to `workers` new trials from one batch of proposals. None at all means wait, or done."""
    if state.out_of_budget:
        return []
    studies, budget = sorted(state.studies.values(), key=_effort), Budget(state)
    batch = math.ceil(workers / len(studies))
    for study in studies:
        if jobs := _agreed(study, wake=not _reference_may_rest(state, study)):
            return jobs
    for study in studies:
        if decisions := _conclude(state, study) if state.is_closed(study) else _search(state, study, budget, batch):
            return decisions
    return next(filter(None, (_agreed(study, wake=True) for study in studies)), [])


def _search(state: State, study: Study, budget: Budget, batch: int) -> Decisions:
    """Finish what is promising before starting anything new."""
    if study.problem.fixed or not study.trials:
        return _listed(study) or _close(study)
    room = _room(state, study)
    return (
        _promote(study, budget)
        or _fork(study, budget, room, batch)
        or _start(study, budget, room, batch)
        or _finish_leaders(study, budget, spend_the_rest=room > 0 and budget.to_explore < math.inf)
        or _control(state, study)
        or _close(study)
    )


def _effort(study: Study) -> int:
    return study.epochs + sum(trial.until - trial.position for trial in study.trials if trial.pending)


def _reference_may_rest(state: State, study: Study) -> bool:
    """A short search ends with one leader training alone, so the reference is best trained beside it.

    A budget cannot wait for that, since it is the reference that times the late stages.
    """
    return len(study.trials) < SHORT_SEARCH and state.limits.seconds is None and study.closed_under is None


def _agreed(study: Study, *, wake: bool) -> Decisions:
    """Epochs that are agreed but have no worker: those of an interrupted job, or the rest of the reference."""
    for trial in study.trials:
        if trial.pending and not trial.running and (wake or not trial.rests):
            by_rungs = trial.birth.role == "reference"
            return [_next_rung(study, trial) if by_rungs else Train(study.name, trial.number, trial.until)]
    return []


def _listed(study: Study) -> Decisions:
    """The trials that always run to their end: a space's fixed recipes, or else the reference."""
    if not study.problem.fixed:
        return [born(study, Birth("reference", study.problem.reference), to_end=False)]
    started = {trial.birth.name for trial in study.trials}
    births = (Birth("fixed", params, name) for name, params in study.problem.fixed.items() if name not in started)
    ready = next((birth for birth in births if not worth_waiting(study, birth)), None)
    return [born(study, ready, to_end=True)] if ready else []


def _room(state: State, study: Study) -> float:
    """How many more proposals and forks the limit on trials allows, with places kept for the controls."""
    if (limit := trial_limit(state, study)) == math.inf:
        return math.inf
    kept = study.problem.finalists if study.problem.without_adversary and limit > 2 * study.problem.finalists else 0
    return limit - len(study.searched) - max(0, kept - len(study.having("control")))


def _next_rung(study: Study, trial: Trial) -> Train:
    return Train(study.name, trial.number, next(rung for rung in study.problem.rungs if rung > trial.position))


def _waiting(study: Study, at_least: int) -> list[Trial]:
    """Paused trials in the top share of their rung, or among its best `at_least` challengers; latest rung first."""
    found = []
    for rung in reversed(study.problem.rungs[:-1]):
        ranked = study.ranked(rung)
        top = ranked[: int(len(ranked) * kept_share(study.problem, rung))]
        if not any(trial.number and trial.pending and trial.position < rung for trial in study.trials):
            top += [trial for trial in ranked if trial.number][:at_least]
        found += [trial for trial in top if trial.paused and not trial.running and trial.position == rung]
    return found


def _promote(study: Study, budget: Budget) -> Decisions:
    for trial in _waiting(study, 0):
        job = _next_rung(study, trial)
        if budget.cost(study, trial.timeline, trial.position, job.until) <= budget.to_explore:
            return [job]
    return []


def _affordable(budget: Budget, each: float, wanted: float) -> int:
    left = budget.to_explore
    return max(0, int(min(wanted, left / each if each and left < math.inf else wanted if left >= 0 else 0)))


def _fork_rung(study: Study) -> int | None:
    """The rung at which forks part from their parent, if the space searches any late setting."""
    points = study.trials[0].timeline.fork_points
    return points[0] if study.problem.late and points else None


def _proposals_left(study: Study, room: float) -> float:
    """How many new trials may start, leaving the forks their share of the limit."""
    problem, left = study.problem, min(room, sampler.untried(study.problem.dimensions, study.searched))
    if _fork_rung(study) is None:
        return left
    if problem.late == problem.dimensions.keys():
        return 0 if any(not trial.failure for trial in study.trials) else min(1, left)
    if room == math.inf:
        return left
    late_points = sampler.untried({key: problem.dimensions[key] for key in problem.late}, []) - 1
    places = room + len(study.having("proposal", "fork"))
    forks = min(max(int(fork_share(problem) * places), places >= _PLACES_FOR_A_FORK), late_points)
    return min(left, room - max(0, forks - len(study.having("fork"))))


def _fork(study: Study, budget: Budget, room: float, batch: int) -> Decisions:
    if (rung := _fork_rung(study)) is None or room <= 0:
        return []
    parents, forks = study.ranked(rung), len(study.having("fork"))
    if _proposals_left(study, room) > 0:
        # Until there is a choice of parents, and then for half of their share, forks let new trials go first.
        share = fork_share(study.problem) / (1 if room == math.inf else 2)
        due = int(share * len(study.searched)) - forks if len(parents) > 2 else 0
    else:
        early_leaders = [trial for trial in _waiting(study, study.problem.finalists) if trial.position < rung]
        on_their_way = any(t.pending and t.position < rung and not _trails(study, t) for t in study.trials)
        due = 0 if on_their_way or early_leaders else batch
    late = {key: study.problem.dimensions[key] for key in study.problem.late}
    parent = next((p for p in parents if sampler.untried(late, sampler.siblings(study, p))), None) if due > 0 else None
    if parent is None:
        return []
    count = _affordable(budget, budget.cost(study, parent.timeline, rung, parent.end), min(due, room, batch))
    proposals = sampler.propose_forks(study, parent, rung, count) if count else []
    births = [Birth("fork", params, origin=parent.number) for params in proposals]
    return [born(study, birth, to_end=False, offset=index) for index, birth in enumerate(births)]


def _trails(study: Study, trial: Trial) -> bool:
    """Whether this is the reference, and a challenger beat it at its latest rung. Forks do not wait for that."""
    return trial.birth.role == "reference" and bool(trial.at_rung) and study.ranked(max(trial.at_rung))[0] is not trial


def _start(study: Study, budget: Budget, room: float, batch: int) -> Decisions:
    first = budget.cost(study, study.trials[0].timeline, 0, study.problem.rungs[0])
    count = _affordable(budget, first, min(batch, _proposals_left(study, room)))
    births = [Birth("proposal", params) for params in sampler.propose(study, count)] if count else []
    return [born(study, birth, to_end=False, offset=index) for index, birth in enumerate(births)]


def _finish_leaders(study: Study, budget: Budget, *, spend_the_rest: bool) -> Decisions:
    """No more trials will start, so the best of each rung go on even if the rung is thinly filled."""
    beaten = min((trial.score for trial in finals.finalists(study)), default=math.inf)
    paused = sorted((t for t in study.trials if t.paused and not t.running), key=lambda t: (-t.position, -t.score))
    worthy = [
        *_waiting(study, study.problem.finalists),
        *(t for t in paused if t.score > beaten and t.best and t.best.epoch > t.shared),
    ]
    if spend_the_rest and not study.busy:
        worthy += paused
    allowance = budget.to_cash_out(study)
    return [_next_rung(study, trial) for trial in worthy if budget.to_finish(study, trial) <= allowance][:1]


def _control(state: State, study: Study) -> Decisions:
    """One branch of each finalist goes on without a discriminator, so that the user learns whether it helps."""
    off, limit = study.problem.without_adversary, trial_limit(state, study)
    searching = any(trial.pending for trial in study.having("reference", "proposal", "fork"))
    if off is None or searching or len(study.searched) >= limit:
        return []
    controlled = {trial.birth.origin for trial in study.having("control")}
    for trial in finals.finalists(study, controls=False):
        if trial.timeline.has_adversary and trial.number not in controlled:
            return [born(study, Birth("control", {**trial.params, **off}, origin=trial.number), to_end=True)]
    return []


def _close(study: Study) -> Decisions:
    return [] if any(trial.pending or trial.running for trial in study.trials) else [Close(study.name)]


def _conclude(state: State, study: Study) -> Decisions:
    """The finals, and only then the test split."""
    if any(trial.pending for trial in study.searched):
        return []
    if birth := next((birth for birth in finals.due_reruns(study) if not worth_waiting(study, birth)), None):
        return [born(study, birth, to_end=True)]
    if study.busy or finals.blocking_failure(state, study):
        return []
    return [Score(study.name, t.number, champion) for t, champion in finals.unscored(study) if not t.running][:1]
