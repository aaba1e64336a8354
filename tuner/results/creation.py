"""Starting a sweep folder, and pointing one at its data."""

import platform
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from importlib import metadata
from pathlib import Path

from tuner import __version__
from tuner.config.effects import idle_dimensions
from tuner.config.schema import Subset
from tuner.config.space import Space
from tuner.data.dataset import RULES, Dataset, load_dataset
from tuner.data.pair import SPLITS
from tuner.data.record import Record, describe_changes, not_the_same, with_recorded_splits
from tuner.errors import InputError
from tuner.files import SLURM_FOLDER, require_unused, write_file
from tuner.formats import FORMAT
from tuner.results.folder import MANIFEST, RESERVED, DataRecord, Manifest, SweepFolder
from tuner.search.events import Limits

OWN_NAMES = (SLURM_FOLDER, "logs", "data", "pairs.json")
"""What a launcher, the demo or a start that was cut short may have put into a folder that has no sweep yet."""


def default_folder(name: str) -> Path:
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    return next(path for n in range(1000) if not (path := Path("results", stem + f"-{n}" * bool(n))).exists())


def require_no_sweep(out: Path) -> None:
    if (out / MANIFEST).exists():
        raise InputError(f"{out} holds a sweep already. Go on with it: tuner resume {shlex.quote(str(out))}")
    require_unused(out, ignoring=OWN_NAMES if (out / RESERVED).exists() else ())


def reserve(out: Path) -> None:
    """Mark a folder as one that a sweep is about to start in, so that what is put there first does not bar it."""
    require_no_sweep(out)
    out.mkdir(parents=True, exist_ok=True)
    (out / RESERVED).touch()


def limits_for(space: Space, recorded: Limits, asked: Limits) -> Limits:
    """What this call asks for, or else what an earlier one did, or else the space's own."""
    is_fixed = any(study.fixed for study in space.studies.values())
    if asked.trials is not None and (is_fixed or asked.trials < 1):
        raise InputError("--trials should be at least 1, and only for a search: fixed recipes all run to their end.")
    trials = None if is_fixed else asked.trials or recorded.trials or space.trials
    limits = Limits(trials, asked.seconds or recorded.seconds or space.budget)
    if not is_fixed and limits == Limits():
        raise InputError("A search needs a limit. Give --trials or --budget, or put trials or budget in the space.")
    return limits


def with_subsets(space: Space, dataset: Dataset, subsets: Sequence[Subset] | None) -> Space:
    """The space with only the studies that were asked for, or else those that the data allows."""
    for subset in subsets or ():
        dataset.require(subset)
    studies = {subset: study for subset, study in space.studies.items() if subset in (subsets or dataset.subsets)}
    return space.model_copy(update={"studies": studies})


def check_effects(space: Space, on_note: Callable[[str], None]) -> None:
    """Say which settings a study does not search, and refuse one that none of the chosen studies can."""
    idle = {subset: idle_dimensions(space.search, study.base) for subset, study in space.studies.items()}
    for subset, causes in idle.items():
        for key, cause in causes.items():
            if all(key in others for others in idle.values()):
                raise InputError(f"{key} is searched, but can have no effect in the {subset} study, because {cause}.")
            on_note(f"The {subset} study does not search {key}, because {cause}.")


def planned_folder(out: Path, space: Space, dataset: Dataset, data: Path) -> SweepFolder:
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
            path=_place(data, out), fingerprint=dataset.fingerprint, sizes=sizes, notes=dataset.notes, rules=RULES
        ),
        space=space,
    )
    return SweepFolder(out.absolute(), manifest)


def write_folder(folder: SweepFolder, dataset: Dataset) -> None:
    """The manifest comes last: it is what makes the folder a sweep."""
    write_file(folder.pairs, Record(dataset.pairs, dataset.files).to_json())
    folder.write_manifest()
    (folder.path / RESERVED).unlink(missing_ok=True)


def same_data(folder: SweepFolder, data: Path | None) -> tuple[SweepFolder, Dataset]:
    """The sweep's data, at its recorded place or a new one, and the folder as it is with that place."""
    if data is None and not folder.data.exists():
        raise InputError(f"The sweep's data is no longer at {folder.data}. Give its new place with --data.")
    dataset = _own_data(folder, data or folder.data)
    record = folder.manifest.data.model_copy(update={"path": _place(data or folder.data, folder.path)})
    manifest = folder.manifest.model_copy(update={"data": record, "format": FORMAT})
    return replace(folder, manifest=manifest), dataset


def _own_data(folder: SweepFolder, data: Path) -> Dataset:
    rules, record = folder.manifest.data.rules, None
    with suppress(InputError):
        record = folder.read_record()
    if record and rules != RULES:
        return with_recorded_splits(data, record, rules)
    dataset = load_dataset(data)
    if dataset.fingerprint == folder.manifest.data.fingerprint:
        if record:  # A manifest's groups may have been edited, and the sweep keeps those that it began with.
            families = {pair.content: pair.family for pair in record.pairs}
            dataset = replace(dataset, pairs=tuple(replace(p, family=families[p.content]) for p in dataset.pairs))
        return replace(dataset, rules=rules)
    if record is None:
        raise InputError(
            f"{folder.pairs} is missing or damaged, and {data} gives other splits. Restore it from a copy."
        )
    raise InputError(not_the_same(data, describe_changes(record.pairs, dataset.pairs)))


def _place(data: Path, out: Path) -> str:
    data, out = data.parent.resolve() / data.name, out.resolve()
    return str(data.relative_to(out) if data.is_relative_to(out) else data)
