"""Starting a sweep folder, and pointing one at its data."""

import platform
import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from importlib import metadata
from pathlib import Path

from tuner import __version__
from tuner.config.schema import Subset
from tuner.config.space import Space
from tuner.data.dataset import Dataset, describe_changes, load_dataset, recorded_pairs
from tuner.data.pair import SPLITS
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
        data=DataRecord(path=_place(data, out), fingerprint=dataset.fingerprint, sizes=sizes, notes=dataset.notes),
        space=space,
    )
    return SweepFolder(out.absolute(), manifest)


def write_folder(folder: SweepFolder, dataset: Dataset) -> None:
    """The manifest comes last: it is what makes the folder a sweep."""
    write_file(folder.pairs, dataset.to_json())
    folder.write_manifest()
    (folder.path / RESERVED).unlink(missing_ok=True)


def same_data(folder: SweepFolder, data: Path | None) -> tuple[SweepFolder, Dataset]:
    """The sweep's data, at its recorded place or a new one, and the folder as it is with that place."""
    if data is None and not folder.data.exists():
        raise InputError(f"The sweep's data is no longer at {folder.data}. Give its new place with --data.")
    dataset = load_dataset(data or folder.data)
    if dataset.fingerprint != folder.manifest.data.fingerprint:
        changes = describe_changes(recorded_pairs(folder.pairs.read_text()), dataset.pairs)
        raise InputError(f"{data or folder.data} is not the data that this sweep began with. {changes}")
    record = folder.manifest.data.model_copy(update={"path": _place(data or folder.data, folder.path)})
    manifest = folder.manifest.model_copy(update={"data": record, "format": FORMAT})
    return replace(folder, manifest=manifest), dataset


def _place(data: Path, out: Path) -> str:
    data, out = data.parent.resolve() / data.name, out.resolve()
    return str(data.relative_to(out) if data.is_relative_to(out) else data)
