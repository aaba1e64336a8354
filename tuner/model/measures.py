"""The scoring protocol: whole 8-bit RGB frames, one score an image. The measures are tested against scikit-image's."""

import math
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tuner.data.images import Pixels
from tuner.model.colour import ciede2000, hue_angle, to_lab
from tuner.model.fast.swap import operators_for
from tuner.model.hardware import Hardware
from tuner.model.pixels import to_float

MAX_PSNR = 100.0
"""What identical images score, in place of infinity."""

_COLOURED = 5.0
_STRIP_PIXELS = 2**16
"""On a CPU, colours are compared in strips of this size, whose many intermediate maps stay in the cache."""


class Compared:
    """A batch of outputs and their targets, as floats from 0 to 1, with the work that several measures share."""

    def __init__(self, outputs: Tensor, targets: Tensor, hardware: Hardware) -> None:
        self.outputs, self.targets, self.hardware = outputs, targets, hardware

    @cached_property
    def colour_sums(self) -> tuple[Tensor, ...]:
        """For each image: the sums of CIEDE2000 and of the hue error, and the number of pixels that have a hue."""
        height, width = self.targets.shape[2:]
        rows = height if self.hardware.is_gpu else max(1, _STRIP_PIXELS // width)
        sums = self.targets.new_zeros(3, len(self.targets), dtype=torch.float64)
        for output, target in zip(self.outputs.split(rows, 2), self.targets.split(rows, 2)):
            ours, theirs = to_lab(output.float()), to_lab(target.float())
            # Greys, such as the black corners, have no hue to get wrong.
            coloured = torch.hypot(*theirs[1:]) > _COLOURED
            angles = hue_angle(theirs[1:], ours[1:]).abs() * coloured
            sums += torch.stack([each.sum((1, 2)) for each in (ciede2000(theirs, ours), angles, coloured)])
        return sums.unbind()


def _psnr(images: Compared) -> Tensor:
    error = (images.outputs - images.targets).square_().mean((1, 2, 3))
    return (-10 * error.log10()).clamp(max=MAX_PSNR)


def _ssim(images: Compared) -> Tensor:
    return operators_for(images.hardware).gaussian_ssim(images.outputs, images.targets)


def _delta_e(images: Compared) -> Tensor:
    differences, _, _ = images.colour_sums
    return differences / math.prod(images.targets.shape[2:])


def _hue_error(images: Compared) -> Tensor:
    _, turns, count = images.colour_sums
    return (turns / count.clamp(min=1)).rad2deg()


FORMULAS: dict[str, Callable[[Compared], Tensor]] = {
    "psnr": _psnr,
    "ssim": _ssim,
    "delta_e": _delta_e,
    "hue_error": _hue_error,
}
"""For each of `config/measures.py`'s measures, one value an image."""


def score_image(output: Pixels, target: Pixels, measures: Collection[str], hardware: Hardware) -> dict[str, float]:
    """The named measures of one frame."""
    frames = torch.from_numpy(np.stack([output, target])).to(hardware.device)
    ours, theirs = to_float(frames).double().split(1)
    images = Compared(ours, theirs, hardware)
    return {name: FORMULAS[name](images).item() for name in measures}


def score_images(
    pairs: Iterable[tuple[Pixels, Pixels]], measures: Collection[str], hardware: Hardware
) -> dict[str, list[float]]:
    """For each measure, the score of each output against its target."""
    torch.set_num_threads(1)
    rows = list(hardware.map(lambda pair: score_image(*pair, measures, hardware), pairs))
    return {name: [round(row[name], 6) for row in rows] for name in measures}
