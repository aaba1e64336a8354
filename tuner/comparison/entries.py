"""From what a user names to the methods that stand for each entry on each subset."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.comparison.baselines import BASELINES
from tuner.comparison.methods import Method, Trained
from tuner.comparison.saved_outputs import SavedOutputs
from tuner.config.plugins import Plugins
from tuner.config.schema import Subset
from tuner.data.dataset import Dataset, read_dataset, with_three_splits
from tuner.data.pair import faults_of
from tuner.data.seen import without_seen_tests
from tuner.model.folder import CARD, HISTORY, SavedModel, read_seen, training_folders
from tuner.model.hardware import Hardware
from tuner.sweep.champions import absences, read_champions
from tuner.sweep.folder import MANIFEST, SweepFolder
from tuner.system.errors import InputError, listing, unknown

INPUT = "input"


@dataclass(frozen=True)
class Entry:
    """One row of a comparison, or a part of it: entries of one name may share the subsets between them."""

    name: str
    source: str
    models: Mapping[str, Sequence[SavedModel]]
    """By the subset that they were trained on, one for each seed."""
    saved: SavedOutputs | None = None


def parse_entry(text: str) -> tuple[str, str]:
    """The name and the source of `[NAME=]ENTRY`. A path may itself hold an equals sign."""
    name, equals, source = text.partition("=")
    if not equals or Path(text).exists():
        path = Path(text).absolute()
        return f"{path.parents[1].name}/{path.name}" if path.parent.name == "champions" else path.resolve().name, text
    return name, source


def open_entry(name: str, source: str, on_note: Callable[[str], None]) -> Entry:
    """Find out what kind of thing a source is. `./gamma` is a folder, and `gamma` the baseline."""
    if not name.strip() or name == INPUT:
        raise InputError(f"{source} needs another name than {name!r}. Give it as NAME={source}.")
    if source in BASELINES:
        return Entry(name, source, {})
    if not source or not (path := Path(source).expanduser()).is_dir():
        raise InputError(unknown("folder or baseline", source, BASELINES))
    if (path / MANIFEST).exists():
        return Entry(name, source, _champions(SweepFolder.open(path), on_note))
    trainings = training_folders(path)
    if unfinished := [folder for folder in trainings if (folder / HISTORY).exists() and not (folder / CARD).exists()]:
        raise InputError(f"{unfinished[0]} has not finished training. The same `tuner train` continues it.")
    if models := [SavedModel.read(folder) for folder in trainings]:
        if len({(model.card.subset, model.recipe.changed({"seed": 0}).to_yaml()) for model in models}) > 1:
            raise InputError(f"The models in {source} differ in more than their seeds. Give each as its own entry.")
        return Entry(name, source, {models[0].card.subset: models})
    return Entry(name, source, {}, SavedOutputs(path))


def _champions(folder: SweepFolder, on_note: Callable[[str], None]) -> dict[str, list[SavedModel]]:
    if not (champions := read_champions(folder)):
        raise InputError(f"{folder.path}: {absences(folder)[0]}")
    if early := [subset for subset, champion in champions.items() if champion.card.provisional]:
        on_note(f"{folder.path.name} has not finished, so its champions for {listing(early)} are provisional.")
    return {subset: [champion] for subset, champion in champions.items()}


def shared_test_data(data: Path, entries: Sequence[Entry]) -> Dataset:
    """The data, with test pairs that no model has seen. With no splits and no training, all pairs are tests."""
    models = [model for entry in entries for seeds in entry.models.values() for model in seeds]
    seen = sorted({line for model in models for line in read_seen(model.model, model.card)})
    dataset, is_fitted = read_dataset(data), any(entry.source in BASELINES for entry in entries)
    is_trained_on = any(line.split()[0] in dataset.files for line in seen)
    names_a_test = any(pair.split == "test" for pair in dataset.pairs)
    if is_fitted or (not names_a_test and is_trained_on):
        dataset = with_three_splits(dataset)
    elif names_a_test:
        with suppress(InputError):  # A test split alone will do.
            dataset = with_three_splits(dataset)
    else:
        note = f"{data} names no test split, so every pair is scored."
        dataset = replace(dataset, pairs=tuple(replace(p, split="test") for p in dataset.pairs), notes=(note,))
    return without_seen_tests(dataset, seen, "a model")


def methods_of(
    entry: Entry, subset: Subset, dataset: Dataset, plugins: Plugins, hardware: Hardware, *, is_asked: bool
) -> list[Method]:
    """One for each seed. Unless the subset `is_asked` for, an entry has none for a fault that it was not made for."""
    if entry.source in BASELINES:
        return [BASELINES[entry.source](dataset, subset)]
    if entry.saved:
        faults = [fault for fault in dataset.faults if entry.saved.has_any(dataset.select(fault, "test"))]
        covers_subset = set(faults_of(subset)) <= set(faults)
        will_be_refused = not faults
        return [entry.saved] if is_asked or covers_subset or will_be_refused else []
    own = entry.models.get(subset) or entry.models.get("combined")
    if not own and is_asked and len(entry.models) == 1:
        (own,) = entry.models.values()
    return [Trained(model.model, plugins, hardware) for model in own or ()]
