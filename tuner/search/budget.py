"""What worker time is left, once enough is held back to finish properly."""

import math
import statistics

from tuner.search import finals
from tuner.search.problem import Timeline
from tuner.search.state import Study, SweepState, Trial

_MARGIN = 1.15


class Budget:
    """A view of one state. Without a limit on worker time, everything is affordable."""

    def __init__(self, state: SweepState) -> None:
        self._state = state
        self._rates = {study: _rates(study) for study in state.studies.values()}
        known = [rate for rates in self._rates.values() for rate in rates.values()]
        self._usual_rate = statistics.median(known) if known else 0
        self._open = [study for study in state.studies.values() if not state.is_closed(study)]
        self._free = math.inf
        if state.limits.seconds is not None:
            self._free = state.limits.seconds - state.seconds - sum(map(self.owed, state.studies.values()))

    def cost(self, study: Study, timeline: Timeline, start: int, stop: int) -> float:
        """Expected seconds. A stage that has not been timed yet goes by the work that it involves."""
        rates = self._rates[study]
        fallback = statistics.median(rates.values()) if rates else self._usual_rate
        stages = enumerate(zip(timeline.stages, timeline.epochs_by_stage(start, stop)))
        return sum(epochs * stage.work * rates.get(index, fallback) for index, (stage, epochs) in stages)

    def to_finish(self, study: Study, trial: Trial) -> float:
        """The expected seconds from where a trial stands to its end."""
        return self.cost(study, trial.timeline, trial.position, trial.end)

    def owed(self, study: Study) -> float:
        """The epochs that are agreed already, and the finals and scoring that are still to come."""
        agreed = sum(self.cost(study, t.timeline, t.position, t.until) for t in study.trials if t.pending)
        closed = self._state.is_closed(study)
        scoring = 0 if closed and study.looks else self._scoring(study)
        return agreed + _MARGIN * (scoring + (self._reruns_left(study) if closed else self._finals(study)))

    @property
    def to_explore(self) -> float:
        """What new trials and promotions may spend. The rest can take each study's leaders to their end."""
        return self._free - sum(study.problem.finalists * self._whole(study) for study in self._open)

    def affordable(self, wanted: float, *, each: float) -> int:
        """How many of the `wanted` new trials can be paid for, at `each` seconds."""
        if (left := self.to_explore) < 0:
            return 0
        most = left / each if each else math.inf
        return max(0, int(min(wanted, most)))

    def for_leaders(self, study: Study) -> float:
        """What `study` may spend on finishing paused trials, while leaving other studies their share."""
        unfinished = sum(self.cost(study, t.timeline, t.until, t.end) for t in study.trials if t.pending)
        return self._free * self._share(study) - unfinished

    def has_no_room(self, study: Study) -> bool:
        """Whether the budget keeps every challenger from training to its end, going by the epochs timed so far."""
        state, challengers = self._state, study.challengers
        if state.limits.seconds is None or not study.problem.dimensions or any(t.complete for t in challengers):
            return False
        alive = [trial for trial in challengers if not trial.failure]
        if not alive and len(study.searched) >= (state.limits.trials or math.inf):
            return False
        if state.out_of_budget or state.is_closed(study):
            return bool(alive) or not challengers
        if study.epochs < 2:  # A worker's first epoch includes its warm-up.
            return False
        allowance = self.for_leaders(study)
        can_finish = (allowance >= 0 if t.pending else self.to_finish(study, t) <= allowance for t in alive)
        is_under_way = any(trial.until > study.problem.rungs[0] for trial in alive)
        return self.to_explore < 0 and not is_under_way and not any(can_finish)

    @property
    def enough_to_search(self) -> float:
        """A budget with which every study can try some challengers, finish the best, and hold its finals."""
        total = self._state.seconds
        for study in self._state.studies.values():
            search = (study.problem.finalists + 2) * self._whole(study)
            total += _MARGIN**2 * (search + self._finals(study) + self._scoring(study))
        return total

    def _share(self, study: Study) -> float:
        total = sum(map(self._whole, self._open))
        return self._whole(study) / total if total else 1

    def _whole(self, study: Study) -> float:
        timeline = study.problem.timeline(study.problem.reference) if not study.trials else study.reference.timeline
        return self.cost(study, timeline, 0, timeline.end)

    def _adversarial_stage(self, study: Study) -> float:
        timeline = study.problem.timeline(study.problem.reference)
        return self.cost(study, timeline, timeline.stages[-1].start, timeline.end)

    def _scoring(self, study: Study) -> float:
        return 2 * max(1, study.problem.final_seeds) * study.problem.scoring_seconds

    def _finals(self, study: Study) -> float:
        """The reruns, each finalist's control, and a control on each fresh seed."""
        problem = study.problem
        controls = 0 if problem.without_adversary is None else problem.finalists + problem.final_seeds
        return (problem.finalists + 1) * problem.final_seeds * self._whole(study) + controls * self._adversarial_stage(
            study
        )

    def _reruns_left(self, study: Study) -> float:
        entrants, seconds = finals.entrants(study), 0.0
        for birth in finals.due_reruns(study):
            original = study.trials[birth.origin or 0]
            each = self._whole(study) if original in entrants else self._adversarial_stage(study)
            seconds += each * (study.problem.final_seeds - len(finals.reruns(study, original)))
        return seconds


def _rates(study: Study) -> dict[int, float]:
    """Seconds for a unit of work in each stage. The median ignores the epochs in which a worker compiled."""
    return {
        stage: statistics.median(seconds / trial.timeline.stages[stage].work for trial, seconds in recent)
        for stage, recent in study.recent.items()
    }
