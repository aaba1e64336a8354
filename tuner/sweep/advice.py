"""Why a search does not go on as a user may expect."""

import math

from tuner.config.duration import format_duration
from tuner.search.budget import Budget
from tuner.search.events import Limits, Plan
from tuner.search.places import has_tried_every_point
from tuner.search.state import SweepState
from tuner.sweep.folder import SweepFolder
from tuner.system.shell import command

_EPOCHS_TO_JUDGE = 2
"""A worker's first epoch includes its warm-up."""
_HEADROOM = 1.25


def budget_to_search(state: SweepState) -> str | None:
    """If the budget lets some study train no recipe to its end: one that would do."""
    studies = [s for s in state.studies.values() if s.problem.dimensions and not any(t.complete for t in s.trials)]
    budget = Budget(state)
    if any(budget.is_too_small(s) and (s.epochs >= _EPOCHS_TO_JUDGE or state.out_of_budget) for s in studies):
        return budget_for_finals(state) or _enough(state, budget, Plan(1, 0))
    return None


def budget_for_finals(state: SweepState) -> str | None:
    """If the budget does not pay for the finals that the space asks for: one that would."""
    budget, studies = Budget(state), state.studies.values()
    for study in studies:
        plan = study.plan if state.is_closed(study) else budget.plan(study)
        if plan.seeds < study.problem.final_seeds:
            return _enough(state, budget, study.problem.plan)
    return None


def _enough(state: SweepState, budget: Budget, plan: Plan) -> str:
    """From the start, or on top of what has been spent."""
    afresh = max(budget.total_for(study, budget.enough_for(study, plan)) for study in state.studies.values())
    on_top = sum(budget.costs.whole(study) + budget.costs.finals(study, plan) for study in state.studies.values())
    return format_duration(math.ceil(_HEADROOM * max(afresh, state.seconds + on_top, state.limits.seconds or 0)))


def no_room_note(state: SweepState) -> str | None:
    """What to tell a user whose budget buys no finished model."""
    if (enough := budget_to_search(state)) is None:
        return None
    return (
        f"The budget of {format_duration(state.limits.seconds or 0)} leaves no room to search and then train a recipe "
        f"to its end, so the champions may stay provisional. --budget {enough} would do."
    )


def used_up_note(state: SweepState, limits: Limits, folder: SweepFolder) -> str | None:
    """What to tell a user who gives a new space to a sweep that has no limit left for it."""
    is_over = all(map(state.is_closed, state.studies.values())) or state.out_of_budget
    has_trials_left = not limits.trials or any(len(each.searched) < limits.trials for each in state.studies.values())
    is_raised = has_trials_left and (limits.trials, limits.seconds) != (state.limits.trials, state.limits.seconds)
    if not is_over or folder.space.is_fixed or is_raised:
        return None
    more = command("resume", folder.path, *doubled(limits if has_trials_left else state.limits))
    return f"The sweep has reached its limits, so only what is under try can start. To search the new space: {more}"


def doubled(limits: Limits) -> list[object]:
    """The options that double a sweep's limits."""
    trials: list[object] = ["--trials", 2 * limits.trials] if limits.trials else []
    return [*trials, *(["--budget", format_duration(2 * limits.seconds)] if limits.seconds else [])]


def is_exhausted(state: SweepState) -> bool:
    """Whether every study has tried every point of a finite space."""
    return all(map(has_tried_every_point, state.studies.values()))


def search_notes(state: SweepState) -> list[str]:
    """All that there is to say about the search as a whole."""
    if note := no_room_note(state):
        return [note]
    notes = ["The space is finite, and every point has been tried."] if is_exhausted(state) else []
    if any(map(state.is_closed, state.studies.values())) and (enough := budget_for_finals(state)):
        notes.append(
            f"The search came first, so the finals got fewer seeds than asked for. --budget {enough} pays for all."
        )
    return notes
