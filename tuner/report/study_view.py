"""A sweep as Optuna's studies, for its dashboard: the trials of `tuner trials`, and the champion of `tuner best`."""

from datetime import datetime, timedelta
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.storages import InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

from tuner.report.formats import Row
from tuner.report.tables import trial_rows, varied_settings
from tuner.search import finals
from tuner.search.dimensions import contains
from tuner.search.state import Study, Trial
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import read_state
from tuner.sweep.status import current_activity

_STATES = {
    "running": TrialState.RUNNING,
    "paused": TrialState.WAITING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}
_ATTRIBUTES = ("role", "name", "origin", "state", "epochs", "seconds", "failure")


class StudyView(InMemoryStorage):
    """A copy of the sweep as it is now. Reruns appear only where later trials would else lose their numbers."""

    def __init__(self, folder: SweepFolder) -> None:
        super().__init__()
        activity, state = current_activity(folder), read_state(folder)
        self._best: dict[int, int] = {}
        for name, study in state.studies.items():
            study_id = self.create_new_study([StudyDirection.MAXIMIZE], name)
            rows, best = trial_rows(folder, state, activity, name, finals=True), finals.best_trial(study)
            shown = {
                key: _distribution(study, key, [row[key] for row in rows]) for key in varied_settings(study.searched)
            }
            last = study.searched[-1].number if study.trials else -1
            for trial, row in zip(study.trials[: last + 1], rows):
                trial_id = self.create_new_trial(study_id, _frozen(trial, row, shown, folder))
                if trial is best:
                    self._best[study_id] = trial_id

    def get_best_trial(self, study_id: int) -> FrozenTrial:
        """The finals may have chosen another than the highest score."""
        return self.get_trial(self._best[study_id])


def _distribution(study: Study, key: str, values: list[Any]) -> BaseDistribution:
    """The searched range, or a wider one if the reference, a control or a recipe by hand lies outside it."""
    searched = study.problem.dimensions.get(key)
    if searched and all(contains(searched, value) for value in values):
        return searched
    if searched and not isinstance(searched, CategoricalDistribution) and None not in values:
        return FloatDistribution(min(values), max(values), log=getattr(searched, "log", False) and min(values) > 0)
    return CategoricalDistribution(list(dict.fromkeys(values)))


def _frozen(trial: Trial, row: Row, distributions: dict[str, BaseDistribution], folder: SweepFolder) -> FrozenTrial:
    state = _STATES[row["state"]]
    has_value = state in (TrialState.COMPLETE, TrialState.PRUNED) and trial.best is not None
    frozen = create_trial(
        state=state,
        value=trial.score if has_value else None,
        params={key: row[key] for key in distributions} if trial.birth.role != "final" else {},
        distributions=distributions if trial.birth.role != "final" else {},
        user_attrs={key: row[key] for key in _ATTRIBUTES if row[key] is not None},
        intermediate_values={epoch.epoch: epoch.score for epoch in trial.history},
    )
    # The journal has each trial's seconds, but not when they were spent.
    frozen.datetime_start = datetime.fromisoformat(folder.manifest.created).replace(tzinfo=None)
    frozen.datetime_complete = frozen.datetime_start + timedelta(seconds=trial.seconds) if state.is_finished() else None
    return frozen
