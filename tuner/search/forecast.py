"""A running estimate of the worker time that a sweep still needs."""

from tuner.search import finals
from tuner.search.budget import Budget
from tuner.search.policy import kept_share
from tuner.search.state import Study, SweepState


def seconds_left(state: SweepState) -> float | None:
    """None until an epoch has been timed."""
    if not state.seconds:
        return None
    budget = Budget(state)
    studies = [study for study in state.studies.values() if not finals.is_finished(state, study)]
    left = sum(map(budget.owed, studies))
    left += sum(_search(state, study, budget) for study in studies if not state.is_closed(study))
    if state.limits.seconds is None:
        return left
    unspent = max(0, state.limits.seconds - state.seconds)
    return min(left, unspent) if state.limits.trials else unspent


def _search(state: SweepState, study: Study, budget: Budget) -> float:
    problem = study.problem
    timeline = problem.usual_timeline
    if problem.fixed:
        return (len(problem.fixed) - len(study.searched)) * budget.costs.whole(study)
    seconds, expected = 0.0, float(state.limits.trials or 0)
    for start, stop in zip((0, *problem.rungs), problem.rungs):
        past = sum(max(trial.until, trial.position) >= stop for trial in study.searched)
        seconds += max(0, expected - past) * budget.costs.epochs(study, timeline, start, stop)
        expected = max(expected * kept_share(problem, stop), min(expected, budget.leaders(study) + 1))
    return seconds
