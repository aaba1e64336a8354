"""A sweep's trials and epochs as rows."""

from collections.abc import Iterable

from tuner.report.formats import Row, columns_of
from tuner.report.trainings import epoch_cells, validation_cells
from tuner.search.state import Study, SweepState, Trial
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import numbered_trial, read_state
from tuner.sweep.status import Activity, current_activity, trial_state
from tuner.system.errors import InputError, unknown


def select_studies(state: SweepState, subset: str | None) -> list[Study]:
    """One study, or all."""
    if subset and subset not in state.studies:
        raise InputError(f"This sweep has no {subset} study. It has {', '.join(state.studies)}.")
    return [study for name, study in state.studies.items() if subset in (None, name)]


def trial_rows(
    folder: SweepFolder, state: SweepState, activity: Activity | None, subset: str | None, *, finals: bool
) -> list[Row]:
    """`finals` adds the reruns on fresh seeds, which are not trials of the search."""
    rows = []
    for study in select_studies(state, subset):
        base, trials = folder.recipe(study.name, {}).settings(), study.trials if finals else study.searched
        keys = varied_settings(trials)
        rows += [
            {
                "subset": study.name,
                "trial": trial.number,
                "role": trial.birth.role,
                "name": trial.birth.name,
                "origin": trial.birth.origin,
                "state": trial_state(state, study, trial, activity),
                "epochs": trial.epochs,
                "position": trial.position,
                "best_epoch": trial.best.epoch if trial.best else None,
                **validation_cells(None if trial.failure else trial.best),
                "seconds": round(trial.seconds, 2),
                **{key: trial.params.get(key, base.get(key)) for key in keys},
                "failure": trial.failure.reason if trial.failure else None,
            }
            for trial in trials
        ]
    return rows


def varied_settings(trials: Iterable[Trial]) -> list[str]:
    """The settings that any of the trials names."""
    return list(dict.fromkeys(key for trial in trials for key in trial.params if key != "early_stopping"))


def epoch_rows(study: Study, trials: Iterable[Trial]) -> list[Row]:
    """A row for each epoch of these trials."""
    rows, last_epochs = [], (epoch for trial in study.trials for epoch in trial.history[-1:])
    terms = list(dict.fromkeys(name for epoch in last_epochs for name in epoch.terms))
    for trial in trials:
        _, phase2, discriminator = (stage.start for stage in trial.timeline.stages)
        rows += [
            {
                "subset": study.name,
                "trial": trial.number,
                "epoch": epoch.epoch,
                "phase": 1 + (epoch.epoch > phase2),
                "discriminator": trial.timeline.has_adversary and epoch.epoch > discriminator,
                "inherited": epoch.epoch <= trial.shared,
                **epoch_cells(epoch, terms),
            }
            for epoch in trial.history
        ]
    return rows


def read_trials(folder: SweepFolder, subset: str | None, *, finals: bool) -> list[Row]:
    """A row for each trial, as the folder has them now."""
    activity = current_activity(folder)
    return trial_rows(folder, read_state(folder), activity, subset, finals=finals)


def read_epochs(folder: SweepFolder, subset: str | None, number: int | None, *, finals: bool) -> list[Row]:
    """The epochs of every trial, or of the one with this number."""
    studies = select_studies(read_state(folder), subset)
    if number is None:
        return [row for study in studies for row in epoch_rows(study, study.trials if finals else study.searched)]
    if len(studies) > 1:
        raise InputError("Each study numbers its own trials, so --trial needs --subset.")
    return epoch_rows(studies[0], [numbered_trial(studies[0], number)])


def sorted_rows(rows: list[Row], order: str) -> list[Row]:
    """By a column: scores from the best down, and anything else upwards. A leading `-` turns that round."""
    column = order.removeprefix("-")
    if rows and column not in columns_of(rows):
        raise InputError(f"--sort: {unknown('column', column, columns_of(rows))}")
    descending = column.startswith("validation_") != order.startswith("-")
    known = [row for row in rows if row.get(column) is not None]
    known.sort(key=lambda row: (isinstance(row[column], str), row[column]), reverse=descending)
    return known + [row for row in rows if row.get(column) is None]
