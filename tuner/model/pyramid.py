"""Gaussian and Laplacian pyramids: signed floats, the kernel (1, 4, 6, 4, 1)/16 and reflected borders.

The filters are sums of shifted views. They skip the samples that decimation drops, and stay in true
float32 on a GPU, where a convolution would round to TF32.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

LEVELS = 4


def shrink(image: Tensor) -> Tensor:
    """Blur, and keep every other row and column."""
    x = pad(image, [2, 2, 2, 2], "reflect")
    x = x[..., :-4:2, :] + x[..., 4::2, :] + 4 * (x[..., 1:-3:2, :] + x[..., 3:-1:2, :]) + 6 * x[..., 2:-2:2, :]
    x = x[..., :-4:2] + x[..., 4::2] + 4 * (x[..., 1:-3:2] + x[..., 3:-1:2]) + 6 * x[..., 2:-2:2]
    return x / 256


def enlarge(image: Tensor) -> Tensor:
    """Put zeros between the samples, and blur."""
    # Reflecting the zero-filled image brings in the second sample at the start, and the last one at the end.
    x = pad(pad(image / 64, [1, 0, 1, 0], "reflect"), [0, 1, 0, 1], "replicate")
    before, here, after = x[..., :-2], x[..., 1:-1], x[..., 2:]
    x = torch.stack([before + 6 * here + after, 4 * (here + after)], -1).flatten(-2)
    before, here, after = x[..., :-2, :], x[..., 1:-1, :], x[..., 2:, :]
    return torch.stack([before + 6 * here + after, 4 * (here + after)], -2).flatten(-3, -2)


def gaussian_pyramid(image: Tensor) -> list[Tensor]:
    """Coarsest level first."""
    levels = [image]
    while len(levels) < LEVELS:
        levels.insert(0, shrink(levels[0]))
    return levels


def laplacian_pyramid(image: Tensor) -> list[Tensor]:
    """The coarsest Gaussian level, then the detail that each finer one adds."""
    levels = gaussian_pyramid(image)
    return [levels[0], *(fine - enlarge(coarse) for coarse, fine in zip(levels, levels[1:]))]


def enlarged_levels(image: Tensor) -> list[Tensor]:
    """The three coarse Gaussian levels, each enlarged 2×. The pyramid loss compares predictions with these."""
    return [enlarge(level) for level in gaussian_pyramid(image)[:-1]]
