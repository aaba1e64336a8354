"""SSIM in plain torch: with the 3 × 3 window of the loss, and with the Gaussian window of the scores."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

C1, C2 = 0.01**2, 0.03**2
WINDOW = 11
_BELL = np.exp(-((np.arange(WINDOW) - WINDOW // 2) ** 2) / (2 * 1.5**2))
TAPS = _BELL / _BELL.sum()


def box_ssim(x: Tensor, y: Tensor) -> Tensor:
    """The mean over a batch, with a 3 × 3 window."""
    return _ssim_map(x, y, lambda maps: functional.avg_pool2d(maps, 3, 1)).mean()


def gaussian_ssim(x: Tensor, y: Tensor) -> Tensor:
    """One score an image, as scikit-image's with `gaussian_weights`, σ = 1.5 and population variances."""
    return _ssim_map(at_least_a_window(x), at_least_a_window(y), _gaussian_means).mean((1, 2, 3))


def at_least_a_window(image: Tensor) -> Tensor:
    """The image, with its edge repeated if it is smaller than the Gaussian window."""
    below, right = (max(0, WINDOW - side) for side in image.shape[-2:])
    return functional.pad(image, [0, right, 0, below], "replicate") if below or right else image


def _gaussian_means(maps: Tensor) -> Tensor:
    # The maps are planar, and a GPU's kernel for those does not round to TF32.
    planes = maps.shape[1]
    taps = torch.from_numpy(TAPS).to(maps.device, maps.dtype, non_blocking=True).expand(planes, 1, 1, WINDOW)
    return functional.conv2d(functional.conv2d(maps, taps.mT, groups=planes), taps, groups=planes)


def _ssim_map(x: Tensor, y: Tensor, window_means: Callable[[Tensor], Tensor]) -> Tensor:
    """Written with the variance of x − y, which is small where the score is high, so that float32 loses little."""
    mean_x, mean_y, mean_squared_error, mean_xy = window_means(torch.cat([x, y, (x - y).square(), x * y], 1)).chunk(
        4, 1
    )
    squared_gap, product = (mean_x - mean_y).square(), mean_x * mean_y
    luminance = 2 * product + C1
    structure = 2 * (mean_xy - product) + C2
    return luminance * structure / ((luminance + squared_gap) * (structure + mean_squared_error - squared_gap))
