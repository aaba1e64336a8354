"""Keeping the splits apart, and taking a missing one from the training part."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner.data.images import Pixels
from tuner.data.likeness import near_copies_among
from tuner.data.pair import FAULTS, SPLITS, Fault, Pair, Split
from tuner.data.store import Store
from tuner.system.errors import InputError, counted, listing
from tuner.system.files import digest

MISSING_SPLIT_SHARE: dict[Split, float] = {"test": 0.15, "validation": 0.1}
_MOST_LEFT_OUT = 0.75
"""If more of a split are near-copies, the scene hardly changes, and no split could keep them apart."""

Counts = Counter[Fault]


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
    return kept, notes


def parted_groups(pairs: Sequence[Pair], groups: Mapping[str, str | None]) -> list[str]:
    """A note on each split that shares a group with a later one. `groups` is by input."""
    notes = []
    for index, split in enumerate(SPLITS[:-1]):
        later = {groups[pair.input] for pair in pairs if pair.split in SPLITS[index + 1 :]} - {None}
        if parted := [pair.input for pair in pairs if pair.split == split and groups[pair.input] in later]:
            notes.append(
                f"A group spans splits, which flatters scores: {counted(len(parted), f'{split} pair')} with a group "
                f"also in {' or '.join(SPLITS[index + 1 :])}: {listing(parted)}"
            )
    return notes


def move_from_training(
    pairs: Sequence[Pair], split: Split, wanted: Counts, *, spare: int = 1, fit: bool = True
) -> list[Pair]:
    """Move whole families, until each fault has gained about the wanted number of pairs.

    Each fault keeps `spare` families. Without `fit`, families are taken as they come, whatever their size.
    """
    members: dict[str, Counts] = defaultdict(Counter)
    for pair in pairs:
        if pair.split == "train":
            members[pair.family][pair.fault] += 1
    families_left = Counter(fault for counts in members.values() for fault in counts)
    moved: Counts = Counter()
    chosen = set()

    def is_free(family: str) -> bool:
        faults = members[family]
        is_needed = any(moved[fault] < wanted[fault] for fault in faults)
        return family not in chosen and is_needed and all(families_left[fault] > spare for fault in faults)

    def take(family: str) -> None:
        chosen.add(family)
        moved.update(members[family])
        families_left.subtract(members[family].keys())

    def misfit(counts: Counts) -> tuple[int, int]:
        return sum(not counts[fault] for fault in wanted), sum(abs(counts[f] - wanted[f]) for f in wanted)

    order = sorted(members, key=lambda name: digest(f"{split}{name}".encode()))
    for family in filter(is_free, order):
        counts = members[family]
        if not fit or counts.total() <= len(counts) or all(moved[f] + counts[f] <= wanted[f] for f in counts):
            take(family)
    while free := list(filter(is_free, order)):
        best = min(free, key=lambda family: misfit(moved + members[family]))
        if misfit(moved + members[best]) > misfit(moved):
            break
        take(best)
    return [replace(pair, split=split) if pair.split == "train" and pair.family in chosen else pair for pair in pairs]


def with_all_splits(pairs: list[Pair]) -> tuple[list[Pair], list[str]]:
    """The pairs with each missing split taken from the training part, and notes on that."""
    notes = []
    before = Counter((pair.fault, pair.split) for pair in pairs)
    faults = [fault for fault in FAULTS if any(before[fault, split] for split in SPLITS)]
    lacks_validation = not all(before[fault, "validation"] for fault in faults)
    for split, share in MISSING_SPLIT_SHARE.items():
        if wanted := Counter({f: max(1, round(share * before[f, "train"])) for f in faults if not before[f, split]}):
            pairs = move_from_training(pairs, split, wanted, spare=1 + (split == "test" and lacks_validation))
            taken = sum(pair.split == split for pair in pairs) - sum(before[fault, split] for fault in faults)
            training = sum(before[fault, "train"] for fault in wanted)
            notes.append(
                f"No {split} split was given for {' and '.join(wanted)}: "
                f"took {taken:,} of the {counted(training, 'training pair')}."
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


def without_near_copies(
    pairs: list[Pair], given: Sequence[Pair], shots: Mapping[str, int], store: Store
) -> tuple[list[Pair], list[str]]:
    """Leave out the near-copies that taking a split has parted, and report those that the `given` splits part.

    `shots` is by target digest.
    """
    splits_of_shot = defaultdict(set)
    for pair in pairs:
        splits_of_shot[shots[pair.target_digest]].add(pair.split)
    suspects = [pair for pair in pairs if len(splits_of_shot[shots[pair.target_digest]]) > 1]
    taken = set(suspects) - set(given)
    left_out, notes = set[Pair](), []
    for index, split in enumerate(SPLITS[:-1]):
        here = [pair for pair in suspects if pair.split == split]
        later = [pair for pair in suspects if pair.split in SPLITS[index + 1 :]]
        parted = _near_copies(here, [pair for pair in later if pair in taken], store)
        sizes = Counter(pair.fault for pair in pairs if pair.split == split)
        losses = Counter(pair.fault for pair in parted)
        if parted and all(losses[fault] <= _MOST_LEFT_OUT * sizes[fault] for fault in losses):
            left_out |= parted.keys()
            notes.append(
                f"Left out {counted(len(parted), f'{split} pair')} with a near-copy in a split that was taken: "
                f"{listing(pair.input for pair in parted)}"
            )
        if kept := _near_copies([pair for pair in here if pair not in left_out], later, store):
            examples = listing((f"{ours.target} ~ {theirs.target}" for ours, theirs in kept.items()), 4)
            notes.append(
                f"Near-copies of held-out frames flatter scores, in {counted(len(kept), f'{split} pair')}: {examples}"
            )
    return [pair for pair in pairs if pair not in left_out], notes


def _near_copies(pairs: list[Pair], others: list[Pair], store: Store) -> dict[Pair, Pair]:
    def sketches(some: list[Pair]) -> Pixels:
        return store.sketches([store.row_of[pair.target_digest] for pair in some])

    found = near_copies_among(sketches(pairs), sketches(others))
    return {pairs[ours]: others[theirs] for ours, theirs in found.items()}
