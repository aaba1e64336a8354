"""A data set as a sweep records it, and finding that same data again."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from tuner.data.dataset import Dataset, file_digests, folder_of, list_pairs
from tuner.data.likeness import looks
from tuner.data.pair import Listed, Pair
from tuner.data.store import open_store
from tuner.system.errors import InputError, counted, listing


@dataclass(frozen=True)
class Record:
    """The content of `pairs.json`."""

    pairs: tuple[Pair, ...]
    files: dict[str, str]
    """The name of each file that was read, by digest. Those of pairs that were left out are among them."""

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        """Read the file's content."""
        content = json.loads(text)
        return cls(tuple(Pair(**pair) for pair in content["pairs"]), dict(content["files"]))

    def to_json(self) -> str:
        """The file's content."""
        return json.dumps(asdict(self))

    def opened(self, source: Path, rules: int) -> Dataset:
        """The data, without checking it again. This node's store is built if need be."""
        folder = folder_of(source)
        store = open_store({found: folder / name for found, name in self.files.items()}, source)
        return Dataset(source.absolute(), self.pairs, self.files, store, rules=rules)


def with_recorded_splits(source: Path, record: Record, rules: int) -> Dataset:
    """Data that earlier rules read, with the pairs and the splits that they gave. It is refused if it has changed."""
    folder = folder_of(source)
    listed: list[Listed] = []
    with suppress(InputError):  # Today's rules may refuse what those accepted. The recorded names then have to do.
        listed = list_pairs(source)[0]
    names = {name for pair in listed for name in (pair.input, pair.target)}
    digests = file_digests(folder, names | {name for name in record.files.values() if (folder / name).is_file()})
    name_of = {found: name for name, found in digests.items()}

    def current(name: str, found: str) -> str:
        return name if digests.get(name) == found else name_of[found]

    gone = {pair.input for pair in record.pairs if not name_of.keys() >= {pair.input_digest, pair.target_digest}}
    # Today's rules also read folders that those passed over, so only the sweep's own folders can have new pairs.
    own_folders = {Path(name).parent for name, found in digests.items() if found in record.files}
    unknown = (pair.input for pair in listed if not record.files.keys() >= {digests[pair.input], digests[pair.target]})
    if changes := _described(gone, {name for name in unknown if Path(name).parent in own_folders}):
        raise InputError(not_the_same(source, changes))
    files = {found: current(name, found) for found, name in record.files.items() if found in name_of}
    dataset = Record(record.pairs, files).opened(source, rules)
    targets = dataset.store.sketches([dataset.store.row_of[pair.target_digest] for pair in record.pairs])
    pairs = (
        replace(p, input=current(p.input, p.input_digest), target=current(p.target, p.target_digest), look=look)
        for p, look in zip(record.pairs, looks(targets))
    )
    return replace(dataset, pairs=tuple(pairs))


def not_the_same(source: Path, changes: str) -> str:
    """The message for data that is not a sweep's own."""
    return f"{source} is not the data that this sweep began with. {changes}"


def describe_changes(before: Sequence[Pair], now: Dataset) -> str:
    """How the pairs differ, for a user who meant to pass the same data."""

    def only_in(ours: Iterable[Pair], theirs: Iterable[Pair]) -> set[str]:
        surplus = Counter(pair.content for pair in ours) - Counter(pair.content for pair in theirs)
        return {pair.input for pair in ours if pair.content in surplus}

    gone = only_in(before, now.pairs)
    left_out_now = gone & set(now.files.values())
    return _described(gone, only_in(now.pairs, before) | left_out_now)


def _described(gone: set[str], new: set[str]) -> str:
    kinds = {"changed or moved to another split": gone & new, "missing": gone - new, "new": new - gone}
    return "; ".join(f"{counted(len(n), 'pair')} {kind}: {listing(sorted(n))}" for kind, n in kinds.items() if n)
