"""Catching pairs that would train a wrong model: mismatched, swapped, or read as nearly black."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tuner.data.images import TOP_OF_12_BITS, TOP_OF_14_BITS, Pixels, has_16_bits
from tuner.data.likeness import Flags, scene_agreement
from tuner.data.names import fault_named, role_named
from tuner.data.pair import Listed
from tuner.data.store import Rows, Store
from tuner.system.errors import InputError, counted, listing

_SHIFTS = (1, -1, 2, -2, 3, -3)
_PAIRS_FOR_A_PATTERN = 3
_CLEARLY_BETTER = 0.2


@dataclass(frozen=True)
class _Batch:
    """The pairs that one mistake would spoil together: those of one folder, fault and split, in the order of names."""

    name: Path
    pairs: list[Listed]
    rows: Rows
    inputs: Pixels
    targets: Pixels
    """Sketches, like `inputs`."""

    def named(self, flags: Flags) -> list[Listed]:
        return [pair for pair, flag in zip(self.pairs, flags) if flag]


def sound_pairs(folder: Path, listed: Sequence[Listed], rows: Rows, store: Store) -> tuple[list[bool], list[str]]:
    """Whether to keep each pair, and notes on those that are left out. A fault that has a pattern is refused."""
    mismatched, inverted = [], []
    for batch in _batches(folder, listed, rows, store):
        _refuse_low_bits(folder, batch, store)
        _refuse_copies(batch, store)
        mismatched += batch.named(wrong := _mismatched(batch))
        inverted += batch.named(_inverted(batch, ~wrong))
    if 2 * len(mismatched) > len(listed):
        raise InputError(_mostly_mismatched(folder, mismatched, len(listed)))
    reasons = {
        "whose input and target show different scenes": mismatched,
        "whose input and target seem swapped": inverted,
    }
    notes = [
        f"Left out {counted(len(pairs), 'pair')} {reason}: {listing(pair.input for pair in pairs)}"
        for reason, pairs in reasons.items()
        if pairs
    ]
    left_out = {*mismatched, *inverted}
    return [pair not in left_out for pair in listed], notes


def _batches(folder: Path, listed: Sequence[Listed], rows: Rows, store: Store) -> list[_Batch]:
    members = defaultdict(list)
    for index, pair in sorted(enumerate(listed), key=lambda item: (len(item[1].input), item[1].input)):
        members[pair.input.rpartition("/")[0], pair.fault, pair.split].append(index)
    return [
        _Batch(folder / name, [listed[i] for i in indices], rows[indices], *map(store.sketches, rows[indices].T))
        for (name, _, _), indices in members.items()
    ]


def _refuse_low_bits(folder: Path, batch: _Batch, store: Store) -> None:
    def low(side: int, top: int) -> list[str]:
        """Sketches spare most files a closer look. A few hot pixels do not count, and nor does a black frame."""
        dim = np.flatnonzero(((batch.inputs, batch.targets)[side] <= top).mean((1, 2)) > 0.98)
        names = {i: (batch.pairs[i].input, batch.pairs[i].target)[side] for i in dim}
        images = ((name, store.image(batch.rows[i, side])) for i, name in names.items() if has_16_bits(folder / name))
        return [name for name, image in images if (image <= top).mean() > 0.999 and (image.any() or len(dim) > 1)]

    # Any one input may really be dark, and any one target a little dim.
    whole_sides = low(1, TOP_OF_14_BITS), low(0, TOP_OF_12_BITS)
    names = next((names for names in whole_sides if len(names) == len(batch.pairs) > 1), low(1, TOP_OF_12_BITS))
    if names:
        raise InputError(
            f"{folder}: these 16-bit files use only their low bits, as a 10-, 12- or 14-bit camera's do, and would be "
            f"read as nearly black: {listing(names, 4)}. Scale them to the full 16 bits, or to 8."
        )


def _refuse_copies(batch: _Batch, store: Store) -> None:
    """A manifest may pair a good frame with itself on purpose, but two equal folders are a mistake."""
    are_equal = all(store.pixel_digests[source] == store.pixel_digests[target] for source, target in batch.rows)
    if are_equal and len(batch.pairs) > 1 and batch.pairs[0].input != batch.pairs[0].target:
        raise InputError(f"{batch.name}: every input equals its target, so one side is probably a copy of the other.")


def _mismatched(batch: _Batch) -> Flags:
    own = scene_agreement(batch.inputs, batch.targets)
    # Neighbouring frames of a video pass for one scene, but each input still fits its true target clearly better.
    doubtful = np.flatnonzero(own < 2)
    doubtful = doubtful[:: 1 + len(doubtful) // 500]
    gains = {}
    for shift in _SHIFTS:
        other = scene_agreement(batch.inputs[doubtful], batch.targets[(doubtful + shift) % len(own)])
        gains[shift] = np.where(other >= 1, other - own[doubtful], 0)
    shift = max(gains, key=lambda shift: gains[shift].clip(0).sum())
    shifted = doubtful[gains[shift] > _CLEARLY_BETTER]
    is_common = len(shifted) > len(doubtful) / 2 or (own[shifted] < 1).sum() >= _PAIRS_FOR_A_PATTERN
    if len(shifted) >= _PAIRS_FOR_A_PATTERN and is_common:
        pair, other_pair = batch.pairs[shifted[0]], batch.pairs[(shifted[0] + shift) % len(own)]
        raise InputError(
            f"{batch.name}: the names seem shifted, off by {'one' if abs(shift) == 1 else abs(shift)}: {pair.input} "
            f"shows the scene of {other_pair.target}, not of {pair.target}, and others do likewise. "
            "That happens when one side is renumbered after a file was dropped. Rename the files."
        )
    wrong = own < 1
    if wrong.sum() >= _PAIRS_FOR_A_PATTERN and wrong.mean() > 1 / 2:
        raise InputError(_mostly_mismatched(batch.name, batch.named(wrong), len(own)))
    return wrong


def _mostly_mismatched(where: Path, pairs: list[Listed], total: int) -> str:
    return (
        f"{where}: in {len(pairs)} of {total} pairs the input and the target show different scenes: "
        f"{listing((pair.input for pair in pairs), 4)}. The two sides were probably named or sorted separately."
    )


def _inverted(batch: _Batch, matched: Flags) -> Flags:
    """The few pairs whose exposure goes against their fault's name."""
    first = batch.pairs[0]
    input_folders, target_folders = (Path(name).parent.parts[::-1] for name in (first.input, first.target))
    roles = [next(filter(None, map(role_named, folders)), None) for folders in (input_folders, target_folders)]
    if roles == ["target", "input"]:
        raise InputError(
            f"The input and target columns seem swapped: {first.input} is given as {first.target}'s input."
        )
    fault = first.fault or next(filter(None, map(fault_named, input_folders[:1])), None)
    if fault is None:
        return np.zeros_like(matched)
    ratio = (batch.inputs.mean((1, 2)) + 1) / (batch.targets.mean((1, 2)) + 1)
    against = np.where(matched, ratio if fault == "under" else 1 / ratio, 1)
    count, clearly = (against > 1.05).sum(), against > 1.25
    are_few = clearly.sum() <= max(1, len(against) / 4)
    is_loosely_named = "low" in batch.name.name.lower()  # Some data sets call any input that.
    if (count > 1 and count >= 3 / 4 * len(against)) or not (are_few or is_loosely_named):
        raise InputError(
            f"{batch.name}: {count} of {len(against)} {fault}exposed inputs are "
            f"{'brighter' if fault == 'under' else 'darker'} than their targets. "
            "Inputs and targets are probably swapped, or the fault has the wrong name."
        )
    return np.asarray(clearly & are_few)
