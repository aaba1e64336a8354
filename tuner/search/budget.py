"""What worker time is left, once enough is held back to finish properly."""

import math
import statistics

from tuner.search.problem import Timeline
from tuner.search.state import State, Study, Trial

_MARGIN = 1.15


class Budget:
    """A view of one state. Without a limit on worker time, everything is affordable."""

    def __init__(self, state: State) -> None:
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
        return self.cost(study, trial.timeline, trial.position, trial.end)

    def owed(self, study: Study) -> float:
        """The epochs that are agreed already, and the finals and scoring that are still to come."""
        agreed = sum(self.cost(study, t.timeline, t.position, t.until) for t in study.trials if t.pending)
        problem, closed = study.problem, self._state.is_closed(study)
        reruns = (problem.finalists + 1) * problem.final_seeds - (len(study.having("final")) if closed else 0)
        scoring = 0 if closed and study.looks else 2 * max(1, problem.final_seeds) * problem.scoring_seconds
        return agreed + _MARGIN * (max(0, reruns) * self._whole(study) + scoring + self._controls(study))

    @property
    def to_explore(self) -> float:
        """What new trials and promotions may spend. The rest can take each study's leaders to their end."""
        return self._free - sum(study.problem.finalists * self._whole(study) for study in self._open)

    def to_cash_out(self, study: Study) -> float:
        """What `study` may spend on finishing paused trials, while leaving other studies their share."""
        unfinished = sum(self.cost(study, t.timeline, t.until, t.end) for t in study.trials if t.pending)
        return self._free * self._share(study) - unfinished

    def _share(self, study: Study) -> float:
        total = sum(map(self._whole, self._open))
        return self._whole(study) / total if total else 1

    def _whole(self, study: Study) -> float:
        timeline = study.problem.timeline(study.problem.reference) if not study.trials else study.trials[0].timeline
        return self.cost(study, timeline, 0, timeline.end)

    def _controls(self, study: Study) -> float:
        if study.problem.without_adversary is None or self._state.is_closed(study) or not study.trials:
            return 0
        timeline = study.trials[0].timeline
        return study.problem.finalists * self.cost(study, timeline, timeline.stages[-1].start, timeline.end)


def _rates(study: Study) -> dict[int, float]:
    """Seconds for a unit of work in each stage. The median ignores the epochs in which a worker compiled."""
    return {
        stage: statistics.median(seconds / trial.timeline.stages[stage].work for trial, seconds in recent)
        for stage, recent in study.recent.items()
    }
