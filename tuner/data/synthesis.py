"""Making pairs from well-exposed frames, by simulating exposure faults."""

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tuner.data.exposure import simulate_both_faults, simulate_fault
from tuner.data.images import Pixels, list_files, read_lone_image, write_image
from tuner.data.kinds import IMAGE_SUFFIXES
from tuner.data.likeness import near_copy_clusters
from tuner.data.pair import FAULTS, SPLITS
from tuner.data.summaries import sketch
from tuner.system.errors import InputError, cannot, counted, listing
from tuner.system.files import PARTIAL, require_unused
from tuner.system.pipeline import threaded_map

_STRETCHES = 10


def write_pairs(frames: Mapping[Path, Callable[[], Pixels]], out: Path, seed: int, both: float = 0) -> Counter[str]:
    """Write an over- and an underexposed pair for each frame, in Endo4IE's layout, and count them by split.

    The share `both` of the frames gets a second pair under each fault, with the other fault in part of the frame.
    """
    if len(frames) < 3:
        raise InputError(f"Three splits need at least 3 frames, but there are {len(frames)}.")
    require_unused(out)
    units, stems = _units(frames), Counter(map(_flat, frames))
    distinct = list(dict.fromkeys(units))
    held_out = ["validation"] * max(1, len(distinct) // 10) + ["test"] * max(1, len(distinct) // 5)
    shuffled = np.random.default_rng(seed).permutation(["train"] * (len(distinct) - len(held_out)) + held_out)
    split_of = dict(zip(distinct, map(str, shuffled)))
    splits = [split_of[unit] for unit in units]
    has_both = [int(both * (index + 1)) > int(both * index) for index in range(len(frames))]

    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=PARTIAL, dir=out) as scratch:

        def write(item: tuple[int, Path]) -> None:
            index, name = item
            frame, random = frames[name](), np.random.default_rng([seed, index])
            stem = _flat(name) + (f"-{index}" if stems[_flat(name)] > 1 else "")
            inputs = {(fault, stem): simulate_fault(frame, fault, random) for fault in FAULTS}
            if has_both[index]:
                inputs |= {(fault, f"{stem}.both"): simulate_both_faults(frame, fault, random) for fault in FAULTS}
            for (fault, pair), faulty in inputs.items():
                folder = Path(scratch, f"Real-{fault.title()}exp", splits[index])
                for side, pixels in ((f"{fault.title()}exposed", faulty), ("Normal_frames", frame)):
                    write_image(folder / side / f"{pair}.png", pixels)

        list(threaded_map(write, enumerate(frames)))
        for folder in Path(scratch).iterdir():
            folder.rename(out / folder.name)
    return Counter(sorted([*splits, *itertools.compress(splits, has_both)], key=SPLITS.index))


def _units(frames: Mapping[Path, Callable[[], Pixels]]) -> Sequence[Hashable]:
    """What each frame must share a split with: its folder, often one patient's, or else its near-copies."""

    def sketched(read: Callable[[], Pixels]) -> Pixels | InputError:
        try:
            return sketch(read())
        except InputError as error:
            return error

    results = list(threaded_map(sketched, frames.values()))
    if problems := [str(result) for result in results if isinstance(result, InputError)]:
        raise InputError(cannot("read", "image", problems))
    if len(set(folders := [name.parent for name in frames])) >= 3:
        return folders
    shots = near_copy_clusters(np.array(results))
    if 2 * np.bincount(shots).max() < len(shots):
        return list(map(int, shots))
    return [_STRETCHES * index // len(frames) for index in range(len(frames))]  # It is mostly one long shot.


def _flat(name: Path) -> str:
    return "-".join(name.with_suffix("").parts).lower()


def synthesise(folder: Path, out: Path, seed: int, both: float, on_note: Callable[[str], None]) -> Counter[str]:
    """Make pairs from every image below `folder`."""
    files = list_files(folder)
    if others := [name for name in files if name.suffix.lower() not in IMAGE_SUFFIXES]:
        on_note(f"Passing over {counted(len(others), 'file')} of other kinds: {listing(others)}")
    frames = {name: partial(read_lone_image, folder / name) for name in files if name.suffix.lower() in IMAGE_SUFFIXES}
    return write_pairs(frames, out, seed, both)
