"""Simulating exposure faults on a well-exposed frame."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from tuner.data.images import Pixels
from tuner.data.pair import Fault

Map = NDArray[np.float32]
"""A number for each pixel."""

STOPS: dict[Fault, tuple[float, float]] = {"over": (0.8, 1.8), "under": (-2.8, -1.2)}
_FULL_WELL = 6000
"""Photons at white, which sets the shot noise."""
_BLACK = 20
_COARSE = 32
_LESSER_AREAS = (0.25, 0.5)
"""The least and the most of a frame with both faults that has the lesser one."""


def simulate_fault(frame: Pixels, fault: Fault, random: np.random.Generator) -> Pixels:
    """A smooth, uneven gain in linear light, with a small colour cast, shot noise and clipping."""
    coarse = random.uniform(*STOPS[fault]) * (1 + 0.15 * random.standard_normal((3, 3)))
    return _exposed(frame, _resized(coarse, frame), random)


def simulate_both_faults(frame: Pixels, greater: Fault, random: np.random.Generator) -> Pixels:
    """Too bright near the lamp and too dark far from it. The mean brightness goes the `greater` fault's way."""
    border = _border(frame)
    coarse_frame, inside = _coarse(frame.mean(2)), _coarse(~border)
    nearness = _nearness(coarse_frame, inside, random)
    over, under = random.uniform(*STOPS["over"]), random.uniform(*STOPS["under"])
    softness = random.uniform(0.5, 1.5)
    # A stop darker changes the mean by more than a stop brighter, so the lesser area may have to shrink.
    for lesser_area in np.linspace(random.uniform(*_LESSER_AREAS), 0, 8):
        middle = np.quantile(nearness, lesser_area if greater == "over" else 1 - lesser_area)
        strength = np.tanh((nearness - middle) / softness)
        stops = np.abs(strength) * np.where(strength > 0, over, under)
        change = np.minimum(255, coarse_frame * np.exp2(stops / 2.2)).mean() - coarse_frame.mean()
        if (change > 0) == (greater == "over"):
            break
    return np.where(border[..., None], frame, _exposed(frame, _resized(stops, frame), random))


def _border(frame: Pixels) -> NDArray[np.bool_]:
    """The black around an endoscope's picture, as opposed to a dark lumen within it."""
    regions, _ = ndimage.label(frame.max(2) <= _BLACK)
    at_edge = np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])
    return np.isin(regions, at_edge[at_edge > 0])


def _nearness(brightness: Map, inside: Map, random: np.random.Generator) -> NDArray[np.float64]:
    """A guess, in standard units. What is bright is mostly near, but a lamp also points to one side."""
    blur = _COARSE / 8
    lit = ndimage.gaussian_filter(brightness, blur) / (ndimage.gaussian_filter(inside, blur) + 1e-3)
    angle, share = random.uniform(0, 2 * np.pi), max(0, random.uniform(-0.3, 1))
    rows, columns = np.indices(brightness.shape)
    side = np.cos(angle) * rows + np.sin(angle) * columns
    return _standard(share * _standard(lit) + (1 - share) * _standard(side))


def _standard(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((values - values.mean()) / (values.std() + 1e-6))


def _coarse(values: NDArray[np.float64 | np.bool_]) -> Map:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize((_COARSE, _COARSE), Image.Resampling.BOX))


def _resized(coarse: NDArray[np.float64], frame: Pixels) -> Map:
    height, width = frame.shape[:2]
    return np.asarray(Image.fromarray(coarse.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC))


def _exposed(frame: Pixels, stops: Map, random: np.random.Generator) -> Pixels:
    levels = np.arange(256, dtype=np.float32) / 255
    linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)[frame]
    light = linear * np.exp2(stops)[..., None] * np.exp2(random.normal(0, 0.04, 3)).astype(np.float32)
    light = (light + np.sqrt(light / _FULL_WELL) * random.standard_normal(light.shape, np.float32)).clip(0, 1)
    encoded = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light)
    return np.asarray((255 * encoded).round(), np.uint8)
