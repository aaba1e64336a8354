"""The Python interface. Import these names from `tuner`."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from tuner.config.duration import parse_duration
from tuner.config.recipe import Recipe
from tuner.config.recipe_file import load_recipe
from tuner.config.schema import Subset, parse_subsets, unknown
from tuner.config.space_file import load_space
from tuner.epoch import Epoch
from tuner.errors import InputError
from tuner.model.folder import SavedModel
from tuner.results import tables
from tuner.results.champions import read_champions
from tuner.results.folder import SweepFolder
from tuner.results.status import Status, read_status
from tuner.search.events import Limits
from tuner.stopping import Stop

if TYPE_CHECKING:
    from tuner.runtime.sweep import Run


class RunOptions(TypedDict, total=False):
    """The command line's options of the same names. Times are texts such as `12h`."""

    trials: int
    budget: str
    time_limit: str
    workers: int
    gpus_per_worker: float
    address: str
    on_status: Callable[[Status], None]


@dataclass(frozen=True)
class Sweep:
    """A sweep folder. Every method reads it afresh, so it can follow a sweep that is running."""

    path: Path

    def status(self) -> Status:
        return read_status(SweepFolder.open(self.path))

    def trials(self, subset: Subset | None = None, *, finals: bool = False) -> list[dict[str, Any]]:
        """A row for each trial, ready for `pandas.DataFrame`."""
        return tables.read_trials(SweepFolder.open(self.path), subset, finals=finals)

    def epochs(self, subset: Subset | None = None, *, finals: bool = False) -> list[dict[str, Any]]:
        return tables.read_epochs(SweepFolder.open(self.path), subset, None, finals=finals)

    def champions(self) -> dict[str, SavedModel]:
        return read_champions(SweepFolder.open(self.path))

    def report(self, output: str | Path | None = None, *, images: bool | None = None) -> Path:
        """Write the HTML report, and return its path. `images` embeds test frames, or with False leaves them out."""
        from tuner.report.writing import write_report

        folder = SweepFolder.open(self.path)
        write_report(folder, path := Path(output or folder.report), images=images)
        return path

    def resume(
        self, data: str | Path | None = None, *, accept_older_journal: bool = False, **options: Unpack[RunOptions]
    ) -> None:
        """Go on with the sweep, or extend it."""
        from tuner.runtime.sweep import resume_sweep

        resume_sweep(self.path, Path(data) if data else None, _run(options), accept_older_journal=accept_older_journal)


def open_sweep(folder: str | Path) -> Sweep:
    return Sweep(SweepFolder.open(Path(folder)).path)


def run_sweep(
    space: str | Path,
    data: str | Path,
    out: str | Path | None = None,
    *,
    subsets: Iterable[Subset] | None = None,
    settings: Mapping[str, Any] | None = None,
    **options: Unpack[RunOptions],
) -> Sweep:
    """Run a sweep to its end. A signal or the time limit raises `Stopped`, and the sweep can then be resumed."""
    from tuner.results.creation import default_folder
    from tuner.runtime.sweep import plan_sweep, start_sweep

    loaded, run = load_space(space, settings, _warn), _run(options)
    folder, dataset = plan_sweep(
        loaded, Path(data), Path(out or default_folder(loaded.name)), parse_subsets(subsets), run
    )
    start_sweep(folder, dataset, run)
    return Sweep(folder.path)


def train(
    recipe: Recipe | str | Path,
    data: str | Path,
    subset: Subset,
    out: str | Path,
    *,
    settings: Mapping[str, Any] | None = None,
    longer: float = 1,
    on_epoch: Callable[[Epoch], None] = lambda _: None,
) -> SavedModel:
    """Train one recipe into the folder `out`, or continue doing so. `longer` stretches its schedule."""
    from tuner.data.dataset import load_dataset
    from tuner.training.standalone import train_model

    loaded = recipe.changed(settings or {}) if isinstance(recipe, Recipe) else load_recipe(recipe, settings, subset)
    loaded, dataset = loaded.longer(longer), load_dataset(Path(data))
    for note in dataset.notes:
        _warn(note)
    train_model(loaded, dataset, subset, Path(out), Stop(), on_epoch, _warn)
    return SavedModel.read(Path(out).absolute())


def _warn(note: str) -> None:
    logging.getLogger("endo-tuner").warning(note)


def _run(options: RunOptions) -> "Run":
    from tuner.runtime.capacity import Demand
    from tuner.runtime.sweep import Run

    if unexpected := options.keys() - RunOptions.__annotations__.keys():
        raise InputError(unknown("option", min(unexpected), RunOptions.__annotations__))
    try:
        budget, limit = (
            parse_duration(str(t)) if t else None for t in (options.get("budget"), options.get("time_limit"))
        )
    except ValueError as error:
        raise InputError(f"budget or time_limit: {error}.") from None
    demand = Demand(options.get("workers"), options.get("gpus_per_worker"))
    on_status = options.get("on_status", lambda _: None)
    return Run(Limits(options.get("trials"), budget), demand, options.get("address"), Stop(limit), _warn, on_status)
