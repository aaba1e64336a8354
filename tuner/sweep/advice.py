"""Why a search does not go on as a user may expect."""

import math

from tuner.config.duration import format_duration
from tuner.search.budget import Budget
from tuner.search.places import has_tried_every_point
from tuner.search.state import SweepState


def budget_to_search(state: SweepState) -> str | None:
    """If the budget leaves a study no room for any challenger: one that would do."""
    if state.limits.seconds is None or not state.seconds:
        return None
    budget = Budget(state)
    if not any(map(budget.has_no_room, state.studies.values())):
        return None
    return format_duration(math.ceil(max(budget.enough_to_search, 1.5 * state.limits.seconds)))


def no_room_note(state: SweepState) -> str | None:
    """What to tell a user whose budget buys no search."""
    if (enough := budget_to_search(state)) is None:
        return None
    return (
        f"The budget of {format_duration(state.limits.seconds or 0)} leaves no room to train a challenger to its end, "
        f"so nothing is searched. --budget {enough} would do."
    )


def is_exhausted(state: SweepState) -> bool:
    """Whether every study has tried every point of a finite space."""
    return all(map(has_tried_every_point, state.studies.values()))


def search_notes(state: SweepState) -> list[str]:
    """All that there is to say about the search as a whole."""
    if note := no_room_note(state):
        return [note]
    return ["The space is finite, and every point has been tried."] if is_exhausted(state) else []
