"""Which checkpoints are kept. Any that is deleted can be recomputed, so the cap costs time at worst."""

from collections.abc import Iterator
from pathlib import Path

from tuner.search import finals
from tuner.search.state import Study, SweepState, Trial
from tuner.system.files import remove_partial_files, sealed_files
from tuner.training.epoch import Epoch


class Retention:
    """Deletes the checkpoints that are useless, and the least promising ones above the cap in bytes."""

    def __init__(self, folder: Path, cap: float, state: SweepState) -> None:
        """Nothing may be running yet, since checkpoints that the journal does not name are removed."""
        self._folder, self._cap, self._state = folder, cap, state
        folder.mkdir(exist_ok=True)
        remove_partial_files(folder)
        self._sizes = {path.name: path.stat().st_size for path in sealed_files(folder)}
        self.prune()

    def note(self, epoch: Epoch) -> None:
        """Call once the journal names the epoch. Until then its files belong to the worker."""
        for name in _files(epoch):
            if name not in self._sizes and (self._folder / name).exists():
                self._sizes[name] = (self._folder / name).stat().st_size

    def prune(self) -> None:
        """Delete what is no longer wanted."""
        studies = self._state.studies.values()
        kept = {name for study in studies for name in self._needed(study)}
        used = sum(self._sizes.get(name, 0) for name in kept)
        for _, trial in sorted((pair for study in studies for pair in _by_promise(study)), key=lambda pair: pair[0]):
            names = {name for epoch in _useful(trial) for name in _files(epoch)} - kept
            if (used := used + sum(self._sizes.get(name, 0) for name in names)) > self._cap:
                break
            kept |= names
        for name in self._sizes.keys() - kept:
            (self._folder / name).unlink(missing_ok=True)
            del self._sizes[name]

    def _needed(self, study: Study) -> Iterator[str]:
        """What is kept whatever the cap: trainings in flight, and weights that may be scored or promoted."""
        leaders = [finals.champion(self._state, study), *finals.finalists(study)]
        for trial in study.trials:
            if trial.pending:  # The one before, too, in case the journal's last line turns out to be torn.
                yield from (name for epoch in trial.history[-2:] for name in _files(epoch))
            elif trial.history and (trial in leaders or _awaits_scores(trial)):
                yield trial.history[-1].weights


def _awaits_scores(trial: Trial) -> bool:
    is_rerun = trial.birth.role == "final" and not trial.superseded
    return trial.is_reference or is_rerun or (trial.birth.role == "fixed" and not trial.test)


def _by_promise(study: Study) -> Iterator[tuple[int, Trial]]:
    has_reruns_to_come = bool(finals.due_reruns(study))
    alive = [trial for trial in study.trials if trial.history and _may_go_on(trial, has_reruns_to_come)]
    return enumerate(sorted(alive, key=lambda trial: (-max(trial.position, trial.until), -trial.score)))


def _may_go_on(trial: Trial, has_reruns_to_come: bool) -> bool:
    """Whether the trial, or a fork of it, may train again."""
    if trial.failure:
        return trial.can_be_revived
    return trial.birth.role != "final" or (has_reruns_to_come and not trial.superseded)


def _useful(trial: Trial) -> list[Epoch]:
    """Where it stands, and where others may fork from it."""
    return [trial.history[-1], *filter(None, map(trial.epoch_at, trial.timeline.fork_points))]


def _files(epoch: Epoch) -> list[str]:
    return [name for name in (epoch.checkpoint, epoch.weights) if name]
