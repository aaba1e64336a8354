"""Starting a sweep folder, from its plan to its first files."""

import itertools
import platform
from collections.abc import Callable, Sequence
from datetime import datetime
from importlib import metadata
from pathlib import Path

from tuner import __version__
from tuner.config.effects import idle_dimensions
from tuner.config.plugins import Plugins
from tuner.config.schema import Subset
from tuner.config.space import Space
from tuner.data.dataset import RULES, Dataset, load_dataset
from tuner.data.pair import SPLITS
from tuner.data.record import Record
from tuner.data.seen import for_fine_tuning
from tuner.model.start import keep_copy, seen_by_start
from tuner.search.events import Limits
from tuner.sweep.folder import MANIFEST, RESERVED, DataRecord, Manifest, SweepFolder
from tuner.system.errors import InputError
from tuner.system.files import SLURM_FOLDER, require_unused, write_file
from tuner.system.formats import FORMAT
from tuner.system.shell import command

OWN_NAMES = (SLURM_FOLDER, "logs", "data", "pairs.json", "starts")
"""What a launcher, the demo or a start that was cut short may have put into a folder that has no sweep yet."""


def default_folder(name: str) -> Path:
    """A new place under `results/`, named for the space and the time."""
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(1)))
    return next(Path("results", name) for name in names if not Path("results", name).exists())


def require_no_sweep(out: Path) -> None:
    """Refuse a folder that holds a sweep, or any other file."""
    if (out / MANIFEST).exists():
        raise InputError(f"{out} holds a sweep already. Go on with it: {command('resume', out)}")
    require_unused(out, ignoring=OWN_NAMES if (out / RESERVED).exists() else ())


def reserve(out: Path) -> None:
    """Mark a folder as one that a sweep is about to start in, so that what is put there first does not bar it."""
    require_no_sweep(out)
    out.mkdir(parents=True, exist_ok=True)
    (out / RESERVED).touch()


def limits_for(space: Space, recorded: Limits, asked: Limits) -> Limits:
    """What this call asks for, or else what an earlier one did, or else the space's own."""
    if asked.trials is not None and space.is_fixed:
        raise InputError("--trials is only for a search: fixed recipes all run to their end.")
    own = space.trials, space.budget
    trials, seconds = (recorded.trials, recorded.seconds) if recorded.trials or recorded.seconds else own
    if (asked.trials or asked.seconds) and space.has_default_limits and (trials, seconds) == own:
        trials = seconds = None
    limits = Limits(None if space.is_fixed else asked.trials or trials, asked.seconds or seconds, space.revision)
    if not (space.is_fixed or limits.trials or limits.seconds):
        raise InputError("A search needs a limit. Give --trials or --budget, or put trials or budget in the space.")
    return limits


def revised_folder(folder: SweepFolder, space: Space, plugins: Plugins, on_note: Callable[[str], None]) -> SweepFolder:
    """The sweep as it would go on with a revised space. The limits that it began with stay on record."""
    old = folder.space
    if _starts(space) != _starts(old):
        raise InputError(
            "A recipe with another model.start cannot join, since that start may have seen the test split."
        )
    _check_effects(space, on_note)
    space = space.model_copy(update={"trials": old.trials, "budget": old.budget})
    sources = plugins.sources(_user_names(space)) | folder.manifest.plugins
    return SweepFolder(folder.path, folder.manifest.model_copy(update={"space": space, "plugins": sources}))


def _starts(space: Space) -> set[str]:
    return {recipe.model.start for recipe in space.distinct_recipes() if recipe.model.start}


def _user_names(space: Space) -> set[str]:
    return {name for recipe in space.distinct_recipes() for name in recipe.user_names}


def plan_sweep(
    space: Space,
    data: Path,
    out: Path,
    subsets: Sequence[Subset] | None,
    asked: Limits,
    plugins: Plugins,
    on_note: Callable[[str], None],
) -> tuple[SweepFolder, Dataset]:
    """Check everything that can be checked, and write nothing."""
    require_no_sweep(out)
    limits = limits_for(space, Limits(), asked)
    dataset = load_dataset(data)
    space = _with_subsets(space, dataset, subsets)
    _check_effects(space, on_note)
    dataset = for_fine_tuning(dataset, seen_by_starts(space))
    for note in dataset.notes:
        on_note(note)
    if subsets is None and len(dataset.faults) == 1:
        on_note(f"Only the {dataset.faults[0]} study runs: the data has no pairs with the other fault.")
    are_default = space.has_default_limits and asked == Limits()
    space = space.model_copy(
        update={"trials": limits.trials, "budget": limits.seconds, "has_default_limits": are_default}
    )
    return _planned_folder(out, space, dataset, data, plugins), dataset


def seen_by_starts(space: Space, copies: Path | None = None) -> list[str]:
    """The frames that any of the space's starting models has seen."""
    return [line for recipe in space.distinct_recipes() for line in seen_by_start(recipe.model, copies)]


def _with_subsets(space: Space, dataset: Dataset, subsets: Sequence[Subset] | None) -> Space:
    """The space with only the studies that were asked for, or else those that the data allows."""
    for subset in subsets or ():
        dataset.require(subset)
    studies = {subset: study for subset, study in space.studies.items() if subset in (subsets or dataset.subsets)}
    return space.model_copy(update={"studies": studies})


def _check_effects(space: Space, on_note: Callable[[str], None]) -> None:
    """Say which settings a study does not search, and refuse one that none of the chosen studies can."""
    idle = {subset: idle_dimensions(space.search, study.base) for subset, study in space.studies.items()}
    for subset, causes in idle.items():
        for key, cause in causes.items():
            if all(key in others for others in idle.values()):
                raise InputError(f"{key} is searched, but can have no effect in the {subset} study, because {cause}.")
            on_note(f"The {subset} study does not search {key}, because {cause}.")


def _planned_folder(out: Path, space: Space, dataset: Dataset, data: Path, plugins: Plugins) -> SweepFolder:
    """The sweep as it would begin. Nothing is written."""
    sizes: dict[str, dict[str, float]] = {}
    for fault in dataset.faults:
        test = dataset.rows(fault, "test")[:, 1]
        sizes[fault] = {split: len(dataset.select(fault, split)) for split in SPLITS}
        sizes[fault]["test_megapixels"] = float(dataset.store.heights[test] @ dataset.store.widths[test] / 1e6)
    libraries = {name: metadata.version(name) for name in ("torch", "numba", "ray", "optuna", "scikit-image", "numpy")}
    manifest = Manifest(
        format=FORMAT,
        created=datetime.now().astimezone().isoformat(timespec="seconds"),
        versions={"endo-tuner": __version__, "python": platform.python_version(), **libraries},
        data=DataRecord(
            path=recorded_place(data, out),
            fingerprint=dataset.fingerprint,
            sizes=sizes,
            notes=dataset.notes,
            rules=RULES,
        ),
        space=space,
        plugins=plugins.sources(_user_names(space)),
    )
    return SweepFolder(out.absolute(), manifest)


def write_folder(folder: SweepFolder, dataset: Dataset) -> None:
    """The manifest comes last: it is what makes the folder a sweep."""
    for recipe in folder.space.distinct_recipes():
        keep_copy(recipe.model, folder.starts)
    write_file(folder.pairs, Record(dataset.pairs, dataset.files).to_json())
    folder.write_manifest()
    (folder.path / RESERVED).unlink(missing_ok=True)


def recorded_place(data: Path, out: Path) -> str:
    """The data's path as a sweep keeps it: relative if it is inside, so that the folder can move."""
    data, out = data.parent.resolve() / data.name, out.resolve()
    return str(data.relative_to(out) if data.is_relative_to(out) else data)
