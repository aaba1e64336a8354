"""How long things will take, going by the epochs that have been timed."""

import statistics

from tuner.search import finals
from tuner.search.events import Plan
from tuner.search.problem import Timeline
from tuner.search.state import Study, SweepState, Trial

_FORWARD_SHARE = 1 / 3
"""Of a training step's time, for the same pixels."""
_MEASURING_SECONDS = 2e-8
"""For a unit of work, whatever the network."""
_CHAMPION_PASSES = 4
"""A champion is also scored on well-exposed frames, and in colour."""


class Costs:
    """Expected seconds of worker time. All are 0 until an epoch has been timed."""

    def __init__(self, state: SweepState) -> None:
        self._rates = {study: _rates(study) for study in state.studies.values()}
        known = [rate for rates in self._rates.values() for rate in rates.values()]
        self._usual_rate = statistics.median(known) if known else 0

    def epochs(self, study: Study, timeline: Timeline, start: int, stop: int) -> float:
        """The epochs between two positions. A stage that has not been timed yet goes by the work that it involves."""
        stages = enumerate(zip(timeline.stages, timeline.epochs_by_stage(start, stop)))
        return sum(epochs * stage.work * self._rate(study, index) for index, (stage, epochs) in stages)

    def to_reach(self, study: Study, trial: Trial, stop: int) -> float:
        """From where a trial stands. Its settings may make it slower or faster than the others."""
        return self._pace(study, trial) * self.epochs(study, trial.timeline, trial.position, stop)

    def whole(self, study: Study) -> float:
        """One training."""
        return self.from_position(study, 0)

    def from_position(self, study: Study, start: int) -> float:
        """The rest of a training."""
        timeline = study.problem.usual_timeline
        return self.epochs(study, timeline, start, timeline.end)

    def is_timed(self, study: Study) -> bool:
        """Whether every stage has been."""
        timeline = study.problem.usual_timeline
        return timeline.stage_of(timeline.end) in self._rates[study]

    def scoring(self, study: Study, *, as_champion: bool) -> float:
        """One model's test scores."""
        rate = self._rate(study, 0) and _FORWARD_SHARE * self._rate(study, 0) + _MEASURING_SECONDS
        return study.problem.test_work * rate * (_CHAMPION_PASSES if as_champion else 1)

    def control(self, study: Study) -> float:
        """A branch without a discriminator."""
        has_controls = study.problem.without_adversary is not None
        return self.from_position(study, study.problem.usual_timeline.stages[-1].start) if has_controls else 0

    def finals(self, study: Study, plan: Plan) -> float:
        """Finals with new finalists, and the test scores. The reference may have had some of its seeds already."""
        done = len(finals.reruns(study, study.reference)) if study.trials else 0
        trainings = plan.finalists * plan.seeds + max(0, plan.seeds - done)
        return trainings * self.whole(study) + plan.seeds * self.control(study) + self._test_scores(study, plan)

    def finals_left(self, study: Study) -> float:
        """What a study whose search is over has yet to start."""
        entrants, seconds = finals.entrants(study), 0.0
        for birth in finals.due_reruns(study):
            original = study.trials[birth.origin or 0]
            each = self.whole(study) if original in entrants else self.control(study)
            seconds += each * (study.plan.seeds - len(finals.reruns(study, original)))
        is_scored = not seconds and not study.busy and not finals.unscored(study)
        return seconds + (0 if is_scored else self._test_scores(study, study.plan))

    def _test_scores(self, study: Study, plan: Plan) -> float:
        others = 2 * max(1, plan.seeds) - 1
        return self.scoring(study, as_champion=True) + others * self.scoring(study, as_champion=False)

    def _rate(self, study: Study, stage: int) -> float:
        rates = self._rates[study]
        return rates.get(stage) or (statistics.median(rates.values()) if rates else self._usual_rate)

    def _pace(self, study: Study, trial: Trial) -> float:
        """Its fastest epoch of this stage against the usual one. A lone epoch may have been a worker's warm-up."""
        stage = trial.timeline.stage_of(trial.position + 1)
        own = [epoch.seconds for epoch in trial.history[-3:] if trial.timeline.stage_of(epoch.epoch) == stage]
        usual = trial.timeline.stages[stage].work * self._rate(study, stage)
        return min(own) / usual if len(own) > 1 and usual else 1


def _rates(study: Study) -> dict[int, float]:
    """Seconds for a unit of work in each stage. The median ignores the epochs in which a worker compiled."""
    return {
        stage: statistics.median_low(seconds / trial.timeline.stages[stage].work for trial, seconds in recent)
        for stage, recent in study.recent.items()
    }
