"""Training a shared prefix once: a new trial starts from the latest checkpoint that it has in common with another."""

from dataclasses import replace

from tuner.search.events import Birth
from tuner.search.jobs import Train
from tuner.search.state import Study, Trial


def born(study: Study, birth: Birth, *, to_end: bool, offset: int = 0) -> Train:
    """The first job of a new trial. It runs to the end, or to the first rung at which it can differ from its kin."""
    timeline = study.problem.timeline(birth.params)
    shared = _kin(study, birth)
    points = [(point, trial) for trial, epochs in shared for point in _points(trial, epochs) if trial.epoch_at(point)]
    if points:
        point, source = max(points, key=lambda pair: pair[0])
        birth = replace(birth, inherited=tuple(epoch for epoch in source.history if epoch.position <= point))
    same = max((epochs for trial, epochs in shared if epochs < timeline.end), default=0) if birth.role == "fork" else 0
    after = max(same, birth.inherited[-1].position if birth.inherited else 0)
    until = timeline.end if to_end else next(rung for rung in study.problem.rungs if rung > after)
    return Train(study.name, len(study.trials) + offset, until, birth)


def worth_waiting(study: Study, birth: Birth) -> bool:
    """Whether a trial in flight is about to reach a later checkpoint than any that `birth` could start from now."""
    points = [(point, trial) for trial, epochs in _kin(study, birth) for point in _points(trial, epochs)]
    ready = max((point for point, trial in points if trial.epoch_at(point)), default=0)
    return any(trial.pending and max(ready, trial.position) < point <= trial.until for point, trial in points)


def _kin(study: Study, birth: Birth) -> list[tuple[Trial, int]]:
    """The trials that begin as `birth` does, each with the number of epochs in common."""
    timeline = study.problem.timeline(birth.params)
    others = study.reruns if birth.role == "final" else study.searched
    pairs = ((trial, timeline.shared_with(trial.timeline)) for trial in others if not trial.failure)
    return [(trial, epochs) for trial, epochs in pairs if epochs]


def _points(trial: Trial, shared: int) -> list[int]:
    return [point for point in trial.timeline.fork_points if point <= shared]
