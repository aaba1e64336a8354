"""Scoring every entry on the same test frames, and the gain of each over the first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.comparison.baselines import Baseline
from tuner.comparison.entries import INPUT, Entry, methods_of, shared_test_data
from tuner.comparison.methods import Cost, Method, Trained, Uncorrected
from tuner.comparison.saved_outputs import SavedOutputs
from tuner.config.measures import HEADLINES
from tuner.config.plugins import Plugins
from tuner.config.schema import Subset
from tuner.data.dataset import Dataset
from tuner.data.pair import faults_of
from tuner.model.hardware import Hardware
from tuner.model.measures import score_images
from tuner.search.intervals import Interval, between_runs
from tuner.sweep.verdict import CONFIDENCE, LEAST_GROUPS
from tuner.system.errors import InputError

Tables = Mapping[str, NDArray[np.float64]]
"""For each fault, a table of seeds × images."""


@dataclass(frozen=True)
class Cell:
    """One entry on one subset."""

    methods: Sequence[Method]
    scores: Mapping[str, Tables]
    """By measure."""
    cost: Cost | None

    def by_seed(self, measure: str) -> NDArray[np.float64]:
        """For `combined`, the mean of the two faults' means."""
        return np.asarray(np.mean([table.mean(1) for table in self.scores[measure].values()], axis=0))


@dataclass(frozen=True)
class Comparison:
    """The scores of some entries, with the uncorrected input as the first row."""

    dataset: Dataset
    subsets: Sequence[Subset]
    rows: Mapping[str, Mapping[str, Cell]]
    device: str

    @property
    def first(self) -> str:
        """The entry that the others are compared with."""
        return list(self.rows)[1]

    def gain(self, name: str, subset: str, measure: str) -> Interval | None:
        """An entry's score less the first entry's. Too few independent frames give no interval."""
        ours, theirs = self.rows[name].get(subset), self.rows[self.first].get(subset)
        groups = {str(f): [pair.family for pair in self.dataset.select(f, "test")] for f in faults_of(subset)}
        if name == self.first or not ours or not theirs or len(set().union(*groups.values())) < LEAST_GROUPS:
            return None
        return between_runs(ours.scores[measure], theirs.scores[measure], groups, CONFIDENCE)

    def to_json(self) -> dict[str, dict[str, dict[str, Any]]]:
        """What `compare --json` prints."""
        return {name: {subset: self._summary(name, subset) for subset in cells} for name, cells in self.rows.items()}

    def _summary(self, name: str, subset: str) -> dict[str, Any]:
        cell = self.rows[name][subset]
        summary: dict[str, Any] = {measure: float(cell.by_seed(measure).mean()) for measure in HEADLINES}
        summary |= {"images": len(self.dataset.select(subset, "test")), "seeds": len(cell.methods)}
        if len(cell.methods) > 1:
            summary["sd"] = {measure: float(cell.by_seed(measure).std(ddof=1)) for measure in HEADLINES}
        if gains := {each: gain._asdict() for each in HEADLINES if (gain := self.gain(name, subset, each))}:
            summary["gain"] = gains
        if isinstance(baseline := cell.methods[0], Baseline):
            summary["fitted"] = baseline.settings
        return summary | (asdict(cell.cost) if cell.cost else {})


def compare_entries(
    entries: Sequence[Entry],
    data: Path,
    subsets: Sequence[Subset] | None,
    plugins: Plugins,
    on_note: Callable[[str], None],
) -> Comparison:
    """Everything is checked before anything is scored. By default the subsets are the data's faults."""
    dataset, hardware = shared_test_data(data, entries), Hardware.detect()
    for note in dataset.notes:
        on_note(note)
    for subset in subsets or dataset.faults:
        dataset.require(subset)
        if empty := [fault for fault in faults_of(subset) if not dataset.select(fault, "test")]:
            raise InputError(f"{data} has no {empty[0]} test pairs that none of the models has seen.")
    planned = _planned(entries, dataset, subsets, plugins, hardware)
    used = [subset for subset in subsets or dataset.faults if any(subset in cells for cells in planned.values())]
    uncorrected: Sequence[Method] = [Uncorrected()]
    planned = {INPUT: dict.fromkeys(used, uncorrected), **planned}

    @cache
    def scored(method: Method, fault: str) -> dict[str, list[float]]:
        targets = (target for _, target in dataset.images(fault, "test"))
        return score_images(zip(method.outputs(dataset, dataset.select(fault, "test")), targets), HEADLINES, hardware)

    @cache
    def cost(method: Method) -> Cost | None:
        return method.cost(next(dataset.images(used[0], "test"))[0]) if isinstance(method, Trained) else None

    def cell(methods: Sequence[Method], subset: str) -> Cell:
        scores = {
            measure: {str(f): np.array([scored(method, f)[measure] for method in methods]) for f in faults_of(subset)}
            for measure in HEADLINES
        }
        return Cell(methods, scores, cost(methods[0]))

    rows: dict[str, dict[str, Cell]] = {}
    for name, cells in planned.items():
        on_note(f"Scoring {name}…")
        rows[name] = {subset: cell(cells[subset], subset) for subset in used if subset in cells}
    described = hardware.describe()
    where = described["device"] if hardware.is_gpu else f"{described['threads']} cores of {described['device']}"
    return Comparison(dataset, used, rows, f"{where}, in {hardware.precision}")


def _planned(
    entries: Sequence[Entry], dataset: Dataset, subsets: Sequence[Subset] | None, plugins: Plugins, hardware: Hardware
) -> dict[str, dict[Subset, Sequence[Method]]]:
    planned: dict[str, dict[Subset, Sequence[Method]]] = {entry.name: {} for entry in entries}
    for entry in entries:
        is_asked = subsets is not None and sum(other.name == entry.name for other in entries) == 1
        found = {
            subset: methods
            for subset in subsets or dataset.faults
            if (methods := methods_of(entry, subset, dataset, plugins, hardware, is_asked=is_asked))
        }
        if not found:
            raise InputError(f"{entry.source} has nothing for these subsets. Choose others with --subsets.")
        if found.keys() & planned[entry.name].keys():
            raise InputError(f"Two entries are called {entry.name}. Give each as NAME=ENTRY.")
        if isinstance(entry.saved, SavedOutputs):
            pairs = (pair for subset in found for pair in dataset.select(subset, "test"))
            entry.saved.require(dataset, list(dict.fromkeys(pairs)))
        planned[entry.name] |= found
    return planned
