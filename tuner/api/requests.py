"""The work that takes long, as typed requests. A launch checks the very request that its job will run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.api.checks import tried_recipe, tried_revision, tried_space
from tuner.api.notes import OnNote, log_note
from tuner.config.plugins import NO_PLUGINS, Plugins
from tuner.config.recipe import Recipe, Settings
from tuner.config.recipe_file import load_recipe
from tuner.config.run_options import RunOptions
from tuner.config.schema import Subset, parse_subsets
from tuner.config.space import Space
from tuner.config.space_file import load_space
from tuner.data.dataset import Dataset, list_pairs, load_dataset
from tuner.data.seen import for_fine_tuning
from tuner.model.folder import SavedModel, seed_folder, training_folders
from tuner.model.start import seen_by_start
from tuner.search.events import Limits
from tuner.sweep import creation
from tuner.sweep.folder import SweepFolder
from tuner.system.errors import InputError
from tuner.system.files import SLURM_FOLDER, require_unused
from tuner.system.shell import shown
from tuner.system.stopping import Stop, Stopped
from tuner.training.epoch import Epoch

if TYPE_CHECKING:
    from tuner.sweep.dry_run import Forecast
    from tuner.sweep.lifecycle import Run
    from tuner.sweep.status import Status

MAX_SEEDS = 100

OnStatus = Callable[["Status"], None]


@dataclass(frozen=True)
class SweepRequest:
    """A new sweep."""

    space: str | Path
    data: Path
    out: Path | None = None
    subsets: str | Iterable[str] | None = None
    settings: Settings = field(default_factory=dict)
    options: RunOptions = field(default_factory=RunOptions)
    plugins: Plugins = NO_PLUGINS
    earlier: Sequence[Path] = ()
    """Sweeps to learn from."""

    def check(self) -> Path:
        """Refuse what is wrong without reading an image, and return the folder that the sweep will write to."""
        space = tried_space(load_space(self.space, self.settings), self.plugins)
        self._with_findings(space, lambda _: None)
        parse_subsets(self.subsets)
        creation.limits_for(space, Limits(), _limits(self.options))
        list_pairs(self.data)
        out = self.out or creation.default_folder(space.name)
        creation.require_no_sweep(out)
        return out

    def forecast(self, on_note: OnNote = log_note) -> "Forecast":
        """The plan and its cost, from a few steps timed on this machine. Nothing is written."""
        from tuner.sweep.dry_run import forecast
        from tuner.workers.connection import local_workers_and_threads

        folder, dataset = self.planned(on_note)
        on_note("Timing a few steps…")
        return forecast(folder, dataset, self.plugins, *local_workers_and_threads(self.options))

    def run(self, on_note: OnNote = log_note, on_status: OnStatus = lambda _: None) -> Path:
        """Run the sweep to its end, and return its folder."""
        run = _run(self.options, self.plugins, on_note, on_status)
        from tuner.sweep.lifecycle import start_sweep

        folder, dataset = self.planned(on_note)
        on_note(f"Sweep folder: {shown(folder.path)}")
        start_sweep(folder, dataset, run)
        return folder.path

    def planned(self, on_note: OnNote = log_note) -> tuple[SweepFolder, Dataset]:
        """The sweep as it would begin, and its data."""
        space, subsets = load_space(self.space, self.settings, on_note), parse_subsets(self.subsets)
        out = self.out or creation.default_folder(space.name)
        space = tried_space(space, self.plugins)
        limits = _limits(self.options)
        folder, dataset = creation.plan_sweep(space, self.data, out, subsets, limits, self.plugins, on_note)
        manifest = folder.manifest.model_copy(update={"space": self._with_findings(folder.space, on_note)})
        return SweepFolder(folder.path, manifest), dataset

    def _with_findings(self, space: Space, on_note: OnNote) -> Space:
        from tuner.sweep.findings import with_findings

        return with_findings(space, self.earlier, cache(on_note))


@dataclass(frozen=True)
class ResumeRequest:
    """More work on a stored sweep."""

    folder: Path
    data: Path | None = None
    accept_older_journal: bool = False
    options: RunOptions = field(default_factory=RunOptions)
    plugins: Plugins = NO_PLUGINS
    space: str | Path | None = None
    """A new space for the same trials."""

    def check(self) -> Path:
        """Refuse what is wrong without reading an image, and return the sweep's folder."""
        from tuner.sweep.journal import read_state
        from tuner.sweep.recovery import require_own_plugins

        folder = SweepFolder.open(self.folder)
        creation.limits_for(folder.space, Limits(), _limits(self.options))
        require_own_plugins(folder, self.plugins)
        if self.space:
            space = tried_revision(folder.space, self.space, self.plugins, log_note)
            creation.revised_folder(folder, space, self.plugins, log_note)
        if self.data:
            list_pairs(self.data)
        if not self.accept_older_journal:
            read_state(folder)
        return self.folder

    def run(self, on_note: OnNote = log_note, on_status: OnStatus = lambda _: None) -> Path:
        """Run the sweep to its end, and return its folder."""
        run = _run(self.options, self.plugins, on_note, on_status)
        from tuner.sweep.lifecycle import resume_sweep

        revise = partial(tried_revision, name=self.space, plugins=self.plugins, on_note=on_note) if self.space else None
        resume_sweep(self.folder, self.data, run, accept_older_journal=self.accept_older_journal, revise=revise)
        return self.folder


@dataclass(frozen=True)
class TrainRequest:
    """One training, new or continued."""

    recipe: Recipe | str | Path
    data: Path
    subset: Subset
    out: Path
    settings: Settings = field(default_factory=dict)
    longer: float = 1
    time_limit: float | None = None
    plugins: Plugins = NO_PLUGINS
    seeds: int | None = None
    """With a number, each seed has a folder of its own below `out`."""

    def loaded_recipe(self) -> Recipe:
        """The recipe as it will be trained."""
        if isinstance(self.recipe, Recipe):
            return self.recipe.changed(self.settings).longer(self.longer)
        return load_recipe(self.recipe, self.settings, self.subset).longer(self.longer)

    def check(self) -> Path:
        """Refuse what is wrong without reading an image, and return the model's folder."""
        self._by_folder(tried_recipe(self.loaded_recipe(), self.plugins))
        list_pairs(self.data)
        return self.out

    def run(self, on_note: OnNote = log_note, on_epoch: Callable[[Epoch], None] = lambda _: None) -> list[SavedModel]:
        """Train to the end, and return the model of each seed."""
        stop, recipe = Stop(self.time_limit), tried_recipe(self.loaded_recipe(), self.plugins)
        recipes = self._by_folder(recipe)
        dataset = for_fine_tuning(load_dataset(self.data), seen_by_start(recipe.model))
        for note in dataset.notes:
            on_note(note)
        from tuner.training.standalone import Training, require_same_training, train_model

        trainings = [Training(each, dataset, self.subset, out, self.plugins) for out, each in recipes.items()]
        for training in trainings:
            require_same_training(training)
        try:
            for number, training in enumerate(trainings, 1):
                if self.seeds:
                    on_note(f"Seed {training.recipe.seed} ({number} of {self.seeds})")
                train_model(training, stop, on_epoch, on_note)
        except Stopped as stopped:
            stopped.add_note("Every finished epoch is saved. Run the same command to go on.")
            raise
        return [SavedModel.read(out.absolute()) for out in recipes]

    def _by_folder(self, recipe: Recipe) -> dict[Path, Recipe]:
        """A folder that holds anything else is refused."""
        begun = training_folders(self.out)
        if self.seeds is None:
            if begun != [self.out]:
                require_unused(self.out, ignoring=[SLURM_FOLDER])
            return {self.out: recipe}
        if not 1 <= self.seeds <= MAX_SEEDS:
            raise InputError(f"--seeds should be from 1 to {MAX_SEEDS}, but it is {self.seeds}.")
        seeds = [(recipe.seed + offset) % 2**32 for offset in range(self.seeds)]
        recipes = {seed_folder(self.out, seed): recipe.changed({"seed": seed}) for seed in seeds}
        if not recipes.keys() & begun:
            require_unused(self.out, ignoring=[SLURM_FOLDER, *(out.name for out in recipes)])
        return recipes


Request = SweepRequest | ResumeRequest | TrainRequest


def demo_request(out: Path | None, seed: int, on_note: OnNote) -> SweepRequest:
    """Make the demo's pairs inside a new sweep folder, and return its sweep."""
    from tuner.data.demo import write_demo_data
    from tuner.system.files import atomic_path

    out = out or creation.default_folder("demo")
    creation.reserve(out)
    if not (out / "data").exists():
        with atomic_path(out / "data") as scratch:
            write_demo_data(scratch)
    on_note(f"Made pairs with simulated faults in {shown(out / 'data')}")
    return SweepRequest("demo", out / "data", out, settings={"seed": seed})


def _limits(options: RunOptions) -> Limits:
    return Limits(options.trials, options.budget)


def _run(options: RunOptions, plugins: Plugins, on_note: OnNote, on_status: OnStatus) -> "Run":
    stop = Stop(options.time_limit)  # Its clock includes the imports.
    from tuner.report.writing import refresh_report
    from tuner.sweep.lifecycle import Run
    from tuner.workers.ray_workers import RayWorkers

    workers, on_end = RayWorkers(options, stop, on_note), partial(refresh_report, plugins=plugins)
    return Run(workers, _limits(options), plugins, stop, on_note, on_status, on_end)
