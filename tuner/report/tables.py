"""A sweep's trials and epochs as rows, and those rows as files."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any

from tuner.search.state import Study, SweepState, Trial
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import numbered_trial, read_state
from tuner.sweep.status import Activity, current_activity, trial_state
from tuner.system.errors import InputError, unknown
from tuner.training.epoch import Epoch

Row = dict[str, Any]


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
        keys = dict.fromkeys(key for trial in trials for key in trial.params if key != "early_stopping")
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
                **_validation(None if trial.failure else trial.best),
                "seconds": round(trial.seconds, 2),
                **{key: trial.params.get(key, base.get(key)) for key in keys},
                "failure": trial.failure.reason if trial.failure else None,
            }
            for trial in trials
        ]
    return rows


def _validation(epoch: Epoch | None) -> Row:
    return {"validation_ssim": epoch and epoch.ssim, "validation_psnr": epoch and epoch.validation.get("psnr")}


def epoch_rows(study: Study, trials: Iterable[Trial]) -> list[Row]:
    """A row for each epoch of these trials."""
    rows, terms = [], dict.fromkeys(name for trial in study.trials for e in trial.history[-1:] for name in e.terms)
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
                **_validation(epoch),
                "loss": epoch.loss,
                **{f"term.{name}": epoch.terms.get(name) for name in terms},
                "seconds": round(epoch.seconds, 3),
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


def columns_of(rows: Sequence[Row]) -> list[str]:
    """Every key of the rows, in the order of first appearance."""
    return list(dict.fromkeys(key for row in rows for key in row))


def sorted_rows(rows: list[Row], order: str) -> list[Row]:
    """By a column: scores from the best down, and anything else upwards. A leading `-` turns that round."""
    column = order.removeprefix("-")
    if rows and column not in columns_of(rows):
        raise InputError(f"--sort: {unknown('column', column, columns_of(rows))}")
    descending = column.startswith("validation_") != order.startswith("-")
    known = sorted(
        (row for row in rows if row.get(column) is not None), key=lambda row: row[column], reverse=descending
    )
    return known + [row for row in rows if row.get(column) is None]


def serialised(rows: Sequence[Row], kind: str) -> bytes:
    """The rows as `json`, `csv` or `parquet`."""
    columns = columns_of(rows)
    if kind == "json":
        return (json.dumps(rows) + "\n").encode()
    if kind == "csv":
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([columns, *([_inert(row.get(column)) for column in columns] for row in rows)])
        return text.getvalue().encode()
    import pyarrow
    import pyarrow.parquet

    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({column: [row.get(column) for row in rows] for column in columns}), file)
    return file.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run a text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
