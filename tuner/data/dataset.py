"""A checked data set: its pairs, their splits and their pixels."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tuner.config.schema import SUBSETS, Subset
from tuner.data.checks import sound_pairs
from tuner.data.families import families, shots
from tuner.data.images import Pixels
from tuner.data.layout import find_pairs
from tuner.data.likeness import looks
from tuner.data.manifest import read_manifest
from tuner.data.pair import FAULTS, Fault, Listed, Pair, Split, faults_of, fingerprint
from tuner.data.splits import move_from_training, parted_groups, with_all_splits, without_leaks, without_near_copies
from tuner.data.store import Rows, SizeCheck, Store, open_store
from tuner.system.errors import InputError, cannot, counted, listing
from tuner.system.files import file_digest

RULES = 2
"""The version of the rules that find pairs and take splits. A sweep keeps the splits that its own rules gave."""


@dataclass(frozen=True)
class Dataset:
    """Pairs that have been read and checked, with their pixels."""

    source: Path
    """The folder or the manifest."""
    pairs: tuple[Pair, ...]
    """Ordered by content, so that renaming or rearranging the files changes no training."""
    files: dict[str, str]
    """The name of each file in the store, by digest."""
    store: Store
    notes: tuple[str, ...] = ()
    names_splits: bool = True
    rules: int = RULES
    shots: dict[str, int] = field(default_factory=dict)
    """By target digest. Near-copies have the same number."""

    @property
    def folder(self) -> Path:
        """The folder that the files' paths start from."""
        return folder_of(self.source)

    @property
    def faults(self) -> tuple[Fault, ...]:
        """The faults that it has pairs for."""
        present = {pair.fault for pair in self.pairs}
        return tuple(fault for fault in FAULTS if fault in present)

    @property
    def subsets(self) -> tuple[Subset, ...]:
        """The subsets that can be trained on it."""
        return SUBSETS if self.faults == FAULTS else self.faults

    @property
    def fingerprint(self) -> str:
        """A checksum of all that a training depends on."""
        return fingerprint(self.pairs)

    def require(self, subset: Subset) -> None:
        """Refuse a subset that it has no pairs for."""
        if subset not in self.subsets:
            raise InputError(f"{self.folder} has only {self.faults[0]}exposed pairs, so there is no {subset} subset.")

    def select(self, subset: str, split: Split) -> list[Pair]:
        """The pairs of one subset and split."""
        faults = faults_of(subset)
        return [pair for pair in self.pairs if pair.fault in faults and pair.split == split]

    def rows(self, subset: str, split: Split) -> Rows:
        """For each pair, the store's rows of its input and its target."""
        row_of = self.store.row_of
        return np.array([(row_of[p.input_digest], row_of[p.target_digest]) for p in self.select(subset, split)])

    def image(self, digest: str) -> Pixels:
        """The pixels of one file."""
        return self.store.image(self.store.row_of[digest])

    def images(self, subset: str, split: Split) -> Iterator[tuple[Pixels, Pixels]]:
        """The input and the target of each such pair."""
        return ((self.store.image(source), self.store.image(target)) for source, target in self.rows(subset, split))

    def with_extra_validation(self, share: float) -> "Dataset":
        """The data with this share of its training pairs moved into validation."""
        if not share:
            return self
        wanted = Counter({fault: max(1, round(share * len(self.select(fault, "train")))) for fault in self.faults})
        return replace(self, pairs=tuple(move_from_training(self.pairs, "validation", wanted, fit=self.rules > 1)))


def folder_of(source: Path) -> Path:
    """The folder that the paths of a data set's files start from."""
    return source if source.is_dir() else source.parent


def list_pairs(path: Path) -> tuple[list[Listed], list[str]]:
    """The pairs that a folder or a manifest names, and notes on what was passed over. No image is read."""
    if not path.exists():
        raise InputError(f"{path}: no such folder or manifest.")
    return find_pairs(path) if path.is_dir() else read_manifest(path)


def load_dataset(path: Path) -> Dataset:
    """Find, decode and check the pairs of a folder or a CSV manifest, and see that there are three splits."""
    return with_three_splits(read_dataset(path))


def read_dataset(path: Path) -> Dataset:
    """The pairs with the splits that were given. Those without one count as training pairs."""
    listed, notes = list_pairs(path)
    folder = folder_of(path)
    digests = file_digests(folder, {name for pair in listed for name in (pair.input, pair.target)})
    files = {found: name for name, found in digests.items()}
    paths = {found: folder / name for found, name in files.items()}
    store = open_store(paths, path, _size_check(folder, listed, digests))
    rows = np.array([(store.row_of[digests[pair.input]], store.row_of[digests[pair.target]]) for pair in listed])
    sound, unsound_notes = sound_pairs(folder, listed, rows, store)
    listed, rows = list(itertools.compress(listed, sound)), rows[sound]
    if not listed:
        raise InputError(" ".join([f"{path} has no usable pair.", *unsound_notes]))
    if guessed := sum(pair.fault is None for pair in listed):
        notes.append(f"No name gives the fault of {counted(guessed, 'pair')}: sorted by brightness against the target.")
    if unsplit := [Path(pair.input).parent for pair in listed if pair.split is None]:
        notes.append(f"No name gives the split of {counted(len(unsplit), 'pair')}, in {listing(sorted(set(unsplit)))}.")
    shot_numbers = shots(rows[:, 1], store)
    pairs, leaks = without_leaks(_placed(listed, digests, rows, shot_numbers, store), store)
    notes += [*unsound_notes, *leaks, *parted_groups(pairs, {pair.input: pair.group for pair in listed})]
    return Dataset(
        path.absolute(),
        _ordered_by_content(pairs),
        files,
        store,
        tuple(notes),
        names_splits=len(unsplit) < len(listed),
        shots={digests[pair.target]: shot for pair, shot in zip(listed, shot_numbers)},
    )


def with_three_splits(dataset: Dataset) -> Dataset:
    """The data with each missing split taken from its training part."""
    pairs, taken = with_all_splits(list(dataset.pairs))
    pairs, near = without_near_copies(pairs, dataset.pairs, dataset.shots, dataset.store)
    return replace(dataset, pairs=_ordered_by_content(pairs), notes=(*dataset.notes, *taken, *near))


def _ordered_by_content(pairs: Iterable[Pair]) -> tuple[Pair, ...]:
    return tuple(sorted(pairs, key=lambda pair: (pair.content, pair.input)))


def file_digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Each file's checksum, by name."""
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


def _placed(
    listed: Sequence[Listed], digests: dict[str, str], rows: Rows, shot_numbers: list[int], store: Store
) -> list[Pair]:
    inputs, targets = map(store.sketches, rows.T)
    is_brighter = inputs.mean((1, 2)) >= targets.mean((1, 2))
    details = zip(listed, is_brighter, families(listed, rows, shot_numbers, store), looks(targets))
    return [
        Pair(
            pair.input,
            pair.target,
            pair.fault or ("over" if brighter else "under"),
            pair.split or "train",
            digests[pair.input],
            digests[pair.target],
            family,
            look,
        )
        for pair, brighter, family, look in details
    ]
