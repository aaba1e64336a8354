"""Training a shared prefix once: a new trial starts from the latest checkpoint that it has in common with another."""

from dataclasses import replace

from tuner.search.events import Birth
from tuner.search.jobs import Train
from tuner.search.state import Study, Trial


def first_job(study: Study, birth: Birth, *, to_end: bool, offset: int = 0) -> Train:
    """The first job of a new trial. It runs to the end, or to the first rung at which it can differ from its kin."""
    timeline, kin = study.problem.timeline(birth.params), _kin(study, birth)
    saved = [(point, trial) for point, trial in _fork_points(kin) if trial.epoch_at(point)]
    start, source = max(saved, key=lambda pair: pair[0], default=(0, None))
    if source:
        birth = replace(birth, inherited=tuple(epoch for epoch in source.history if epoch.position <= start))
    if birth.role == "fork":  # A rung at which it still equals one of its kin would say nothing about it.
        start = max([start, *(epochs for _, epochs in kin if epochs < timeline.end)])
    until = timeline.end if to_end else next(rung for rung in study.problem.rungs if rung > start)
    return Train(study.name, len(study.trials) + offset, until, birth)


def should_wait_for_kin(study: Study, birth: Birth) -> bool:
    """Whether a trial in flight is about to reach a later checkpoint than any that `birth` could start from now."""
    points = _fork_points(_kin(study, birth))
    ready = max((point for point, trial in points if trial.epoch_at(point)), default=0)
    return any(trial.pending and max(ready, trial.position) < point <= trial.until for point, trial in points)


def _kin(study: Study, birth: Birth) -> list[tuple[Trial, int]]:
    """The trials that begin as `birth` does, each with the number of epochs in common."""
    timeline = study.problem.timeline(birth.params)
    others = study.reruns if birth.role == "final" else study.searched
    pairs = ((trial, timeline.shared_with(trial.timeline)) for trial in others if not trial.failure)
    return [(trial, epochs) for trial, epochs in pairs if epochs]


def _fork_points(kin: list[tuple[Trial, int]]) -> list[tuple[int, Trial]]:
    """Each position at which one of the kin keeps a checkpoint that the new trial could start from."""
    return [(point, trial) for trial, shared in kin for point in trial.timeline.fork_points if point <= shared]
