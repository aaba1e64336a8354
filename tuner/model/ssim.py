"""SSIM in torch: with the 3 × 3 window of the loss, and with the Gaussian window of the scores."""

import torch
from torch import Tensor
from torch.nn import functional

_C1, _C2 = 0.01**2, 0.03**2
WINDOW = 11


def _similarity(mean_x: Tensor, mean_y: Tensor, squares: Tensor, products: Tensor) -> Tensor:
    """SSIM from local means of x, y, x² + y² and xy."""
    cross, power = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    return (2 * cross + _C1) * (2 * (products - cross) + _C2) / ((power + _C1) * (squares - power + _C2))


def _box(x: Tensor) -> Tensor:
    x = x[..., :-2, :] + x[..., 1:-1, :] + x[..., 2:, :]
    return (x[..., :-2] + x[..., 1:-1] + x[..., 2:]) / 9


def box_ssim(x: Tensor, y: Tensor) -> Tensor:
    """The mean over a batch."""
    return _similarity(*map(_box, (x, y, x * x + y * y, x * y))).mean()


def gaussian_ssim(x: Tensor, y: Tensor) -> Tensor:
    """One score an image, as scikit-image's with `gaussian_weights`, σ = 1.5 and population variances."""
    if min(x.shape[-2:]) < WINDOW:
        margins = [0, max(0, WINDOW - x.shape[-1]), 0, max(0, WINDOW - x.shape[-2])]
        x, y = (functional.pad(image, margins, "replicate") for image in (x, y))
    taps = torch.exp(-((torch.arange(WINDOW, device=x.device) - WINDOW // 2) ** 2) / (2 * 1.5**2))
    taps = (taps / taps.sum()).expand(12, 1, 1, WINDOW)
    # The variance of the difference is small where the score is high, so float32 loses little in this form.
    difference = x - y
    maps = torch.cat([x, y, difference * difference, x * y], 1)
    if not maps.is_cuda:  # On a GPU the planar kernel is the one that does not round to TF32.
        maps = maps.contiguous(memory_format=torch.channels_last)
    maps = functional.conv2d(functional.conv2d(maps, taps, groups=12), taps.mT, groups=12).contiguous()
    mean_x, mean_y, differences, products = maps.chunk(4, 1)
    cross, gap = mean_x * mean_y, (mean_x - mean_y).square()
    luminance, structure = 2 * cross + _C1, 2 * (products - cross) + _C2
    return (luminance * structure / ((luminance + gap) * (structure + differences - gap))).mean((1, 2, 3))
