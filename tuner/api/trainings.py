"""Reading a `train` folder, with the same calls as a sweep."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tuner.api.notes import OnNote, log_note
from tuner.api.sweeps import Sweep, open_sweep
from tuner.config.plugins import PluginName, Plugins
from tuner.model.folder import training_folders
from tuner.report.trainings import Run, State, overall_state, read_runs
from tuner.sweep.folder import MANIFEST, REPORT
from tuner.system.errors import InputError

_WATCH_SECONDS = 2


@dataclass(frozen=True)
class TrainingStatus:
    """Where a `train` folder stands. `status --json` prints these fields."""

    state: State
    trainings: list[dict[str, Any]]


@dataclass(frozen=True)
class Trainings:
    """The folder of one training, or of one for each seed."""

    path: Path

    def status(self) -> TrainingStatus:
        """Where the trainings stand."""
        runs = read_runs(self.path)
        return TrainingStatus(overall_state(runs), [run.row() for run in runs])

    def wait(self, on_status: Callable[[TrainingStatus], None]) -> None:
        """Tell of each change for as long as one is running."""
        last = None
        while (status := self.status()).state == "running":
            if status != last:
                on_status(last := status)
            time.sleep(_WATCH_SECONDS)

    def trials(self, subset: str | None = None, *, finals: bool = False) -> list[dict[str, Any]]:
        """A row for each seed."""
        return [run.row() for run in self._runs(subset)]

    def epochs(
        self, subset: str | None = None, *, finals: bool = False, trial: int | None = None
    ) -> list[dict[str, Any]]:
        """A row for each epoch of every seed."""
        if trial is not None:
            raise InputError(f"{self.path} holds a training, which has no trials. Use --epochs.")
        return [row for run in self._runs(subset) for row in run.epoch_rows()]

    def report(
        self,
        output: str | Path | None = None,
        *,
        images: bool | None = None,
        data: str | Path | None = None,
        plugins: Iterable[PluginName] = (),
        on_note: OnNote = log_note,
    ) -> Path:
        """Write the HTML report, and return its path. It shows test frames only if it is given the `data`."""
        from tuner.report.training_page import training_page
        from tuner.report.writing import write_report

        page, path = partial(training_page, self.path), Path(output or self.path / REPORT)
        write_report(
            page, path, Plugins.given(plugins), images=images, data=Path(data) if data else None, on_note=on_note
        )
        return path

    def _runs(self, subset: str | None) -> list[Run]:
        runs = read_runs(self.path)
        if subset not in (None, runs[0].history.subset):
            raise InputError(f"{self.path} was trained on {runs[0].history.subset}, not on {subset}.")
        return runs


def open_results(folder: Path) -> Sweep | Trainings:
    """Whichever the folder holds."""
    return Trainings(folder) if not (folder / MANIFEST).exists() and training_folders(folder) else open_sweep(folder)
