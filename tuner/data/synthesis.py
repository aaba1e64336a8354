"""Making pairs from well-exposed frames, by simulating exposure faults."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from tuner.data.images import Pixels, list_files, read_image, write_image
from tuner.data.pair import FAULTS, Fault, Split
from tuner.errors import InputError, counted
from tuner.files import appearing, require_unused
from tuner.pipeline import threaded_map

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


def write_pairs(frames: Mapping[str, Callable[[], Pixels]], out: Path, seed: int) -> dict[Split, int]:
    """Write an over- and an underexposed pair for each frame, in Endo4IE's layout. A frame has one split in both."""
    if len(frames) < 3:
        raise InputError(f"Three splits need at least 3 frames, but there are {len(frames)}.")
    require_unused(out)
    counts: dict[Split, int] = {"validation": max(1, len(frames) // 10), "test": max(1, len(frames) // 5)}
    counts = {"train": len(frames) - sum(counts.values()), **counts}
    splits = np.random.default_rng(seed).permutation([split for split, count in counts.items() for _ in range(count)])

    with appearing(out) as scratch:

        def write(item: tuple[int, str]) -> str | None:
            index, name = item
            try:
                frame = frames[name]()
            except InputError as error:
                return str(error)
            random = np.random.default_rng([seed, index])
            for fault in FAULTS:
                folder = scratch / f"Real-{fault.title()}exp" / splits[index]
                faulty = simulate_fault(frame, fault, random)
                for side, pixels in ((f"{fault.title()}exposed", faulty), ("Normal_frames", frame)):
                    write_image(folder / side / f"{name}.png", pixels)
            return None

        if problems := list(filter(None, threaded_map(write, enumerate(frames)))):
            raise InputError("\n  ".join([f"Cannot read {counted(len(problems), 'image')}:", *problems]))
    return counts


def synthesise(folder: Path, out: Path, seed: int) -> dict[Split, int]:
    """Make pairs from every image below `folder`."""
    frames: dict[str, Callable[[], Pixels]] = {}
    taken = set()
    for path in list_files(folder):
        name = "-".join(path.with_suffix("").parts)
        while name.lower() in taken:
            name += f"-{path.suffix[1:]}"
        taken.add(name.lower())
        frames[name] = partial(read_image, folder / path)
    return write_pairs(frames, out, seed)
