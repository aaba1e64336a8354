"""How worker time is shared out: to the search first, and to confirming its result only in proportion."""

import math
from functools import cached_property

from tuner.search.costs import Costs
from tuner.search.events import Plan
from tuner.search.state import Study, SweepState, Trial

FINALS_SHARE = 0.5
"""The most of a study's budget that is held back for its finals."""
REFERENCE_SHARE = 1 / 8
"""The most that is held back to finish a reference that does not lead."""
LEAST_TRAININGS = 1.3
"""With less than this, a study could only finish a recipe by not searching."""
_LEADER_SHARE = 0.45
"""Of such a small budget."""
_MOST_LEADERS, _TRAININGS_A_LEADER = 3, 2.2
_PLENTY = 4
_MARGIN = 1.1
_UNTIMED_MARGIN = 1.2


class Budget:
    """A view of one state. Without a limit on worker time, everything is affordable."""

    def __init__(self, state: SweepState) -> None:
        self._state, self.costs = state, Costs(state)
        self._total = math.inf if state.limits.seconds is None else state.limits.seconds
        self._open = [study for study in state.studies.values() if not state.is_closed(study)]
        self._wholes = {study: self.costs.whole(study) for study in state.studies.values()}

    def plan(self, study: Study) -> Plan:
        """The finals that the search holds time back for."""
        return self._largest_plan(study, FINALS_SHARE * self._of(study) / _MARGIN)

    def plan_at_close(self, study: Study) -> Plan:
        """The largest finals that what is left pays for. If `--trials` ended the search, that may be much."""
        others_need = sum(self._for_last_leaders(other) for other in self._open if other is not study)
        # Other studies' leaders may take what is free, but never what was held back for these finals.
        spare = min(self._free, max(0, self._free - others_need)) * self._share(study, self._open)
        return self._largest_plan(study, self._held_back(study) + spare)

    def leaders(self, study: Study) -> int:
        """How many trials are taken to their end when the search stops: a few, since early scores can mislead."""
        finalists, searching = self.plan(study).finalists, self._of(study) - self._held_back(study)
        if self._total == math.inf or not self._wholes[study]:
            return finalists
        return max(finalists, min(_MOST_LEADERS, int(searching / self._wholes[study] / _TRAININGS_A_LEADER)))

    def can_promote(self, study: Study, trial: Trial, until: int) -> bool:
        """A long stretch waits while the search may yet find a better trial for it, unless there is plenty left."""
        is_long = 2 * until > trial.end
        return self.costs.to_reach(study, trial, until) * (_PLENTY if is_long else 1) <= self.to_explore

    def holds_back_for_reference(self, study: Study) -> bool:
        """Whether the reference trains to its end however it ranks."""
        return self._wholes[study] <= REFERENCE_SHARE * self._of(study)

    def owed(self, study: Study) -> float:
        """The epochs that are agreed already, and the finals and scoring that are still to come."""
        agreed = sum(self.costs.to_reach(study, trial, trial.until) for trial in study.trials if trial.pending)
        if self._state.is_closed(study):
            return agreed + self.costs.finals_left(study)
        references = [t for t in study.trials[:1] if not t.failure and self.holds_back_for_reference(study)]
        return agreed + self._held_back(study) + sum(self._not_yet_agreed(study, trial) for trial in references)

    @cached_property
    def to_explore(self) -> float:
        """What new trials and promotions may spend. The rest can take each study's leaders to their end."""
        return self._free - sum(map(self._for_last_leaders, self._open))

    def affordable(self, wanted: float, *, each: float) -> int:
        """How many of the `wanted` new trials can be paid for, at `each` seconds."""
        if self.to_explore < 0:
            return 0
        most = self.to_explore / each if each else math.inf
        return max(0, int(min(wanted, most)))

    def for_leaders(self, study: Study) -> float:
        """What `study` may spend on paused trials, while leaving other studies their share."""
        return self._free * self._share(study, self._open)

    def can_finish(self, study: Study, trial: Trial) -> bool:
        """Whether a paused trial can train to its end, beside those that are on their last stretch."""
        return self._margin(study) * self._not_yet_agreed(study, trial) <= self.for_leaders(study)

    def is_too_small(self, study: Study) -> bool:
        """Whether the study cannot both search and train a recipe to its end."""
        return self._of(study) < self.enough_for(study, Plan(1, 0))

    def enough_for(self, study: Study, plan: Plan) -> float:
        """The least budget with which a study searches, and holds time back for these finals."""
        finals = _MARGIN * self.costs.finals(study, plan)
        return max(LEAST_TRAININGS * self._wholes[study] + finals, finals / FINALS_SHARE if plan.seeds else 0)

    def total_for(self, study: Study, seconds: float) -> float:
        """The sweep's budget of which this much is the study's."""
        return seconds / self._share(study, list(self._wholes))

    @cached_property
    def _free(self) -> float:
        if self._total == math.inf:
            return math.inf
        return self._total - self._state.seconds - sum(map(self.owed, self._state.studies.values()))

    def _held_back(self, study: Study) -> float:
        return 0 if self.is_too_small(study) else _MARGIN * self.costs.finals(study, self.plan(study))

    def _for_last_leaders(self, study: Study) -> float:
        if self.is_too_small(study):
            return _LEADER_SHARE * self._of(study)
        each = self.costs.from_position(study, study.problem.rungs[0] if study.problem.rungs else 0)
        controls = self.costs.control(study) if self.plan(study).seeds else 0
        return self.leaders(study) * self._margin(study) * each + self.plan(study).finalists * controls

    def _largest_plan(self, study: Study, seconds: float) -> Plan:
        """Finalists are given up first, then seeds. Finals that were once held never shrink."""
        full, held = study.problem.plan, study.held_plan or Plan(1, 0)
        plans = [Plan(count, full.seeds) for count in range(full.finalists, 0, -1)]
        plans += [Plan(1, seeds) for seeds in range(full.seeds - 1, 1, -1)]
        for plan in plans:
            was_held = plan.finalists <= held.finalists and plan.seeds <= held.seeds
            if was_held or self.costs.finals(study, plan) <= seconds:
                return plan
        return Plan(1, 0)

    def _not_yet_agreed(self, study: Study, trial: Trial) -> float:
        agreed = self.costs.to_reach(study, trial, trial.until) if trial.pending else 0
        return self.costs.to_reach(study, trial, trial.end) - agreed

    def _margin(self, study: Study) -> float:
        return 1 if self.costs.is_timed(study) else _UNTIMED_MARGIN

    def _of(self, study: Study) -> float:
        return self._total * self._share(study, list(self._wholes))

    def _share(self, study: Study, among: list[Study]) -> float:
        total = sum(self._wholes[each] for each in among)
        return self._wholes[study] / total if total else 1 / len(among)
