"""Making pairs from well-exposed frames, by simulating exposure faults."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from tuner.data.images import Pixels, list_files, read_image, write_image
from tuner.data.kinds import IMAGE_SUFFIXES
from tuner.data.pair import FAULTS, SPLITS, Fault
from tuner.system.errors import InputError, cannot, counted, listing
from tuner.system.files import PARTIAL, require_unused
from tuner.system.pipeline import threaded_map

STOPS: dict[Fault, tuple[float, float]] = {"over": (0.8, 1.8), "under": (-2.8, -1.2)}
_FULL_WELL = 6000
"""Photons at white, which sets the shot noise."""


def simulate_fault(frame: Pixels, fault: Fault, random: np.random.Generator) -> Pixels:
    """A smooth, uneven gain in linear light, with a small colour cast, shot noise and clipping."""
    height, width = frame.shape[:2]
    coarse = random.uniform(*STOPS[fault]) * (1 + 0.15 * random.standard_normal((3, 3)))
    stops = np.asarray(Image.fromarray(coarse.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC))
    levels = np.arange(256, dtype=np.float32) / 255
    linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)[frame]
    light = linear * np.exp2(stops)[..., None] * np.exp2(random.normal(0, 0.04, 3)).astype(np.float32)
    light = (light + np.sqrt(light / _FULL_WELL) * random.standard_normal(light.shape, np.float32)).clip(0, 1)
    encoded = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
    return np.asarray((255 * encoded).round(), np.uint8)


def write_pairs(frames: Mapping[Path, Callable[[], Pixels]], out: Path, seed: int) -> Counter[str]:
    """Write an over- and an underexposed pair for each frame, in Endo4IE's layout, and count them by split.

    Frames of one folder, which are often of one patient, share a split if there are folders enough.
    """
    by_folder, stems = len({name.parent for name in frames}) >= 3, Counter(map(_flat, frames))
    units = [name.parent if by_folder else name for name in frames]
    if len(distinct := list(dict.fromkeys(units))) < 3:
        raise InputError(f"Three splits need at least 3 frames, but there are {len(frames)}.")
    require_unused(out)
    held_out = ["validation"] * max(1, len(distinct) // 10) + ["test"] * max(1, len(distinct) // 5)
    shuffled = np.random.default_rng(seed).permutation(["train"] * (len(distinct) - len(held_out)) + held_out)
    split_of = dict(zip(distinct, map(str, shuffled)))
    splits = [split_of[unit] for unit in units]

    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=PARTIAL, dir=out) as scratch:

        def write(item: tuple[int, Path]) -> str | None:
            index, name = item
            try:
                frame = frames[name]()
            except InputError as error:
                return str(error)
            random = np.random.default_rng([seed, index])
            stem = _flat(name) + (f"-{index}" if stems[_flat(name)] > 1 else "")
            for fault in FAULTS:
                folder = Path(scratch, f"Real-{fault.title()}exp", splits[index])
                faulty = simulate_fault(frame, fault, random)
                for side, pixels in ((f"{fault.title()}exposed", faulty), ("Normal_frames", frame)):
                    write_image(folder / side / f"{stem}.png", pixels)
            return None

        if problems := list(filter(None, threaded_map(write, enumerate(frames)))):
            raise InputError(cannot("read", "image", problems))
        for folder in Path(scratch).iterdir():
            folder.rename(out / folder.name)
    return Counter(sorted(splits, key=SPLITS.index))


def _flat(name: Path) -> str:
    return "-".join(name.with_suffix("").parts).lower()


def synthesise(folder: Path, out: Path, seed: int, on_note: Callable[[str], None]) -> Counter[str]:
    """Make pairs from every image below `folder`."""
    files = list_files(folder)
    if others := [name for name in files if name.suffix.lower() not in IMAGE_SUFFIXES]:
        on_note(f"Passing over {counted(len(others), 'file')} of other kinds: {listing(others)}")
    frames = {name: partial(read_image, folder / name) for name in files if name.suffix.lower() in IMAGE_SUFFIXES}
    return write_pairs(frames, out, seed)
