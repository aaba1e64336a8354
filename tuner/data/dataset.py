"""A checked data set: its pairs, their splits and their pixels."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from tuner.config.schema import SUBSETS, Subset
from tuner.data.images import Pixels
from tuner.data.layout import find_pairs
from tuner.data.manifest import read_manifest
from tuner.data.pair import FAULTS, Fault, Listed, Pair, Split, faults_of
from tuner.data.splits import families, move_from_training, near_copies, with_all_splits, without_leaks
from tuner.data.store import Rows, SizeCheck, Store, open_store
from tuner.errors import InputError, cannot, counted, listing
from tuner.files import digest, file_digest


@dataclass(frozen=True)
class Dataset:
    folder: Path
    pairs: tuple[Pair, ...]
    """Ordered by content, so that renaming or rearranging the files changes no training."""
    files: dict[str, str]
    """The name of each file in the store, by digest."""
    store: Store
    notes: tuple[str, ...] = ()
    names_splits: bool = True

    @property
    def faults(self) -> tuple[Fault, ...]:
        present = {pair.fault for pair in self.pairs}
        return tuple(fault for fault in FAULTS if fault in present)

    @property
    def subsets(self) -> tuple[Subset, ...]:
        return SUBSETS if self.faults == FAULTS else self.faults

    @property
    def fingerprint(self) -> str:
        return digest(str([pair.content for pair in self.pairs]).encode())

    def require(self, subset: Subset) -> None:
        if subset not in self.subsets:
            raise InputError(f"{self.folder} has only {self.faults[0]}exposed pairs, so there is no {subset} subset.")

    def select(self, subset: str, split: Split) -> list[Pair]:
        faults = faults_of(subset)
        return [pair for pair in self.pairs if pair.fault in faults and pair.split == split]

    def rows(self, subset: str, split: Split) -> Rows:
        """For each pair, the store's rows of its input and its target."""
        row_of = self.store.row_of
        return np.array([(row_of[p.input_digest], row_of[p.target_digest]) for p in self.select(subset, split)])

    def images(self, subset: str, split: Split) -> Iterator[tuple[Pixels, Pixels]]:
        return ((self.store.image(source), self.store.image(target)) for source, target in self.rows(subset, split))

    def with_extra_validation(self, share: float) -> "Dataset":
        if not share:
            return self
        wanted = {fault: max(1, round(share * len(self.select(fault, "train")))) for fault in self.faults}
        return replace(self, pairs=tuple(move_from_training(self.pairs, "validation", wanted)))

    def to_json(self) -> str:
        return json.dumps({"pairs": [asdict(pair) for pair in self.pairs], "files": self.files})


def recorded_pairs(record: str) -> tuple[Pair, ...]:
    return tuple(Pair(**pair) for pair in json.loads(record)["pairs"])


def reopen_dataset(folder: Path, record: str) -> Dataset:
    """Open data that has been checked already, from its `to_json`. This node's store is built if need be."""
    files = json.loads(record)["files"]
    return Dataset(folder, recorded_pairs(record), files, open_store({k: folder / name for k, name in files.items()}))


def list_pairs(path: Path) -> tuple[list[Listed], list[str]]:
    if not path.exists():
        raise InputError(f"{path}: no such folder or manifest.")
    return find_pairs(path) if path.is_dir() else read_manifest(path)


def load_dataset(path: Path) -> Dataset:
    """Find, decode and check the pairs of a folder or a CSV manifest, and see that there are three splits."""
    return with_three_splits(read_dataset(path))


def read_dataset(path: Path) -> Dataset:
    """The pairs with the splits that were given. Those without one count as training pairs."""
    listed, notes = list_pairs(path)
    folder = path if path.is_dir() else path.parent
    digests = _digests(folder, {name for pair in listed for name in (pair.input, pair.target)})
    files = {found: name for name, found in digests.items()}
    store = open_store({found: folder / name for found, name in files.items()}, _size_check(folder, listed, digests))
    if guessed := sum(pair.fault is None for pair in listed):
        notes.append(f"No name gives the fault of {counted(guessed, 'pair')}: sorted by brightness against the target.")
    if unsplit := [Path(pair.input).parent for pair in listed if pair.split is None]:
        notes.append(f"No name gives the split of {counted(len(unsplit), 'pair')}, in {listing(sorted(set(unsplit)))}.")
    pairs, leaks = without_leaks(_placed(listed, digests, store), store)
    return Dataset(folder.absolute(), _in_order(pairs), files, store, (*notes, *leaks), len(unsplit) < len(listed))


def with_three_splits(dataset: Dataset) -> Dataset:
    pairs, taken = with_all_splits(list(dataset.pairs))
    return replace(dataset, pairs=_in_order(pairs), notes=(*dataset.notes, *taken, *near_copies(pairs, dataset.store)))


def _in_order(pairs: Iterable[Pair]) -> tuple[Pair, ...]:
    return tuple(sorted(pairs, key=lambda pair: (pair.content, pair.input)))


def seen_in_training(pairs: Iterable[Pair], subset: str) -> list[str]:
    """The digests of the targets that a model of `subset` was trained or chosen on."""
    return sorted({pair.target_digest for pair in pairs if pair.split != "test" and pair.fault in faults_of(subset)})


def _digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    digests, problems = {}, []
    for name in sorted(names):
        try:
            digests[name] = file_digest(folder / name)
        except OSError as error:
            problems.append(f"{folder / name}: {error.strerror}")
    if problems:
        raise InputError(cannot("open", "file", problems))
    return digests


def _size_check(folder: Path, listed: Sequence[Listed], digests: dict[str, str]) -> SizeCheck:
    def unequal(sizes: dict[str, tuple[int, int]]) -> Iterator[str]:
        for pair in listed:
            ours, theirs = sizes.get(digests[pair.input]), sizes.get(digests[pair.target])
            if ours and theirs and ours != theirs:
                yield f"{folder / pair.input}: it is {ours[1]} × {ours[0]}, but its target is {theirs[1]} × {theirs[0]}"

    return unequal


def _placed(listed: Sequence[Listed], digests: dict[str, str], store: Store) -> list[Pair]:
    rows = [(store.row_of[digests[pair.input]], store.row_of[digests[pair.target]]) for pair in listed]
    frames = [(store.pixel_digests[source], store.pixel_digests[target]) for source, target in rows]
    pairs = []
    for pair, (source, target), family in zip(listed, rows, families(frames, [pair.group for pair in listed])):
        fault = pair.fault or ("over" if store.sketch(source).mean() >= store.sketch(target).mean() else "under")
        split = pair.split or "train"
        pairs.append(Pair(pair.input, pair.target, fault, split, digests[pair.input], digests[pair.target], family))
    return pairs


def describe_changes(before: Sequence[Pair], after: Sequence[Pair]) -> str:
    """How the pairs differ, for a user who meant to pass the same data."""

    def only_in(ours: Sequence[Pair], theirs: Sequence[Pair]) -> set[str]:
        surplus = Counter(pair.content for pair in ours) - Counter(pair.content for pair in theirs)
        return {pair.input for pair in ours if pair.content in surplus}

    gone, new = only_in(before, after), only_in(after, before)
    kinds = {"changed or moved to another split": gone & new, "missing": gone - new, "new": new - gone}
    return "; ".join(f"{counted(len(n), 'pair')} {kind}: {listing(sorted(n))}" for kind, n in kinds.items() if n)
