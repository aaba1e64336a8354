"""Keeping the splits apart, and taking a missing one from the training part."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tuner.data.pair import FAULTS, SPLITS, Fault, Pair, Split
from tuner.data.store import Store
from tuner.errors import InputError, counted, listing
from tuner.files import digest

MISSING_SPLIT_SHARE: dict[Split, float] = {"test": 0.15, "validation": 0.1}
_NEAR_COPY = 0.97


def families(frames: Sequence[tuple[str, str]], groups: Sequence[str | None]) -> list[str]:
    """A name for each pair, equal for pairs that are linked by frames or groups. It depends on pixels alone."""
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet()
    for (source, target), group in zip(frames, groups):
        links: list[Hashable] = [target, source, *([("group", group)] if group else [])]
        for link in links:
            linked.add(link)
            linked.merge(target, link)
    first: dict[Hashable, str] = {}
    for target in sorted(target for _, target in frames):
        first.setdefault(linked[target], target)
    return [digest(first[linked[target]].encode()) for _, target in frames]


def without_leaks(pairs: list[Pair], store: Store) -> tuple[list[Pair], list[str]]:
    """Leave out every pair that has a frame which a later split has too."""

    def frames(pair: Pair) -> set[str]:
        return {store.pixel_digests[store.row_of[name]] for name in (pair.input_digest, pair.target_digest)}

    kept, notes = [], []
    later: set[str] = set()
    for split in reversed(SPLITS):
        here = [pair for pair in pairs if pair.split == split]
        kept += [pair for pair in here if not frames(pair) & later]
        if leaks := [pair.input for pair in here if frames(pair) & later]:
            where = "validation or test" if split == "train" else "test"
            notes.append(
                f"Left out {counted(len(leaks), f'{split} pair')} with a frame also in {where}: {listing(leaks)}"
            )
        later.update(*map(frames, here))
    held_out = {pair.family for pair in kept if pair.split != "train"}
    if parted := [pair.input for pair in kept if pair.split == "train" and pair.family in held_out]:
        notes.append(
            f"A group spans splits, which flatters scores, in {counted(len(parted), 'pair')}: {listing(parted)}"
        )
    return kept, notes


def move_from_training(pairs: Sequence[Pair], split: Split, wanted: dict[Fault, int]) -> list[Pair]:
    """Move whole families, in the order of their names, until each fault has gained the wanted number of pairs."""
    members: dict[str, Counter[Fault]] = defaultdict(Counter)
    for pair in pairs:
        if pair.split == "train":
            members[pair.family][pair.fault] += 1
    left, moved = sum(members.values(), Counter[Fault]()), Counter[Fault]()
    chosen = set()
    for family in sorted(members, key=lambda name: digest(f"{split}{name}".encode())):
        counts = members[family]
        if any(moved[f] < wanted.get(f, 0) for f in counts) and all(counts[f] < left[f] for f in counts):
            chosen.add(family)
            moved.update(counts)
            left.subtract(counts)
    return [replace(pair, split=split) if pair.split == "train" and pair.family in chosen else pair for pair in pairs]


def with_all_splits(pairs: list[Pair]) -> tuple[list[Pair], list[str]]:
    notes = []
    before = Counter((pair.fault, pair.split) for pair in pairs)
    faults = [fault for fault in FAULTS if any(before[fault, split] for split in SPLITS)]
    for split, share in MISSING_SPLIT_SHARE.items():
        if wanted := {f: max(1, round(share * before[f, "train"])) for f in faults if not before[f, split]}:
            pairs = move_from_training(pairs, split, wanted)
            notes.append(
                f"No {split} split was given for {' and '.join(wanted)}: took {share:.0%} of the training part."
            )
    after = Counter((pair.fault, pair.split) for pair in pairs)
    for fault in faults:
        if not all(after[fault, split] for split in SPLITS):
            found = ", ".join(f"{after[fault, split]} {split}" for split in SPLITS)
            problem = f"The {fault} pairs cannot fill three splits that share no frame or group: there are {found}."
            if len(faults) == 1:
                raise InputError(" ".join([problem, *notes]))
            faults = [other for other in faults if other != fault]
            pairs = [pair for pair in pairs if pair.fault != fault]
            notes.append(f"{problem} They are left out.")
    return pairs, notes


def near_copies(pairs: Sequence[Pair], store: Store) -> list[str]:
    """A note on training frames that look almost like a held-out one, as neighbouring video frames do."""
    train, held = ([pair for pair in pairs if (pair.split == "train") == side] for side in (True, False))
    others, found = _edges(held, store).T, []
    for start in range(0, len(train), 256):
        likeness = _edges(train[start : start + 256], store) @ others
        for index in np.flatnonzero(likeness.max(1) > _NEAR_COPY):
            found.append(f"{train[start + index].target} ~ {held[likeness[index].argmax()].target}")
    if not found:
        return []
    return [
        f"Near-copies of held-out frames flatter scores, in {counted(len(found), 'train pair')}: {listing(found, 4)}"
    ]


def _edges(pairs: Sequence[Pair], store: Store) -> NDArray[np.float32]:
    """Unit vectors of each target's edges. They are softened, so that a shared black border does not dominate."""
    grey = np.stack([store.sketch(store.row_of[pair.target_digest]) for pair in pairs]).astype(np.float32)
    edges = np.tanh(np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)]) / 8)
    unit: NDArray[np.float32] = edges / np.maximum(np.linalg.norm(edges, axis=1, keepdims=True), 1e-6)
    return unit
