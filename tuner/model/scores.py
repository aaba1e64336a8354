"""The scoring protocol: whole 8-bit RGB frames, one score an image. The measures are tested against scikit-image's."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from tuner.data.images import Pixels
from tuner.model.colour import ciede2000, hue_angle, to_lab
from tuner.model.hardware import Hardware
from tuner.model.pixels import to_float
from tuner.model.ssim import gaussian_ssim

MAX_PSNR = 100.0
"""What identical images score, in place of infinity."""

_COLOURED = 5.0
_STRIP_PIXELS = 2**16
"""On a CPU, colours are compared in strips of this size, whose many intermediate maps stay in the cache."""


def score_image(output: Pixels, target: Pixels, *, colour: bool = True, device: str = "cpu") -> dict[str, float]:
    """PSNR and SSIM, and with `colour` the mean CIEDE2000 and the mean hue error in degrees."""
    frames = torch.from_numpy(np.stack([output, target])).to(device)
    ours, theirs = to_float(frames).split(1)
    exact = ours.double(), theirs.double()
    error = (exact[0] - exact[1]).square_().mean().item()
    psnr = min(MAX_PSNR, -10 * math.log10(error)) if error else MAX_PSNR
    scores = {"psnr": psnr, "ssim": gaussian_ssim(*exact).item()}
    return scores | _colour_errors(ours, theirs) if colour else scores


def _colour_errors(output: Tensor, target: Tensor) -> dict[str, float]:
    height, width = target.shape[2:]
    rows = max(1, _STRIP_PIXELS // width) if target.is_cpu else height
    sums = target.new_zeros(3, dtype=torch.float64)
    for strips in zip(output.split(rows, 2), target.split(rows, 2)):
        ours, theirs = map(to_lab, strips)
        # Greys, such as the black corners, have no hue to get wrong.
        coloured = torch.hypot(*theirs[1:]) > _COLOURED
        angles = hue_angle(theirs[1:], ours[1:]).abs() * coloured
        sums += torch.stack([ciede2000(theirs, ours).sum(), angles.sum(), coloured.sum()])
    differences, turns, count = sums.tolist()
    return {"delta_e": differences / (height * width), "hue_error": math.degrees(turns / count) if count else 0.0}


def score_images(pairs: Iterable[tuple[Pixels, Pixels]], colour: bool, hardware: Hardware) -> dict[str, list[float]]:
    """For each measure, the score of each output against its target."""
    torch.set_num_threads(1)
    rows = list(hardware.map(lambda pair: score_image(*pair, colour=colour, device=hardware.device.type), pairs))
    return {measure: [round(row[measure], 6) for row in rows] for measure in rows[0]}
