"""SSIM in torch: with the 3 × 3 window of the loss, and with the Gaussian window of the scores."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from tuner.model.forms import on_cpu
from tuner.model.kernels import ssim as kernels
from tuner.model.kernels.ssim import C1, C2, TAPS, WINDOW


def _box_sum(x: Tensor) -> Tensor:
    x = (x[..., :-2, :] + x[..., 1:-1, :]).add_(x[..., 2:, :])
    return (x[..., :-2] + x[..., 1:-1]).add_(x[..., 2:])


class _BoxSsim(torch.autograd.Function):
    """The gradient is written out, which takes less than half of autograd's passes over the pixels.

    With window sums in place of means, SSIM = a·b / (c·d), where each factor is 81 times the usual one.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        sum_x, sum_y = _box_sum(x), _box_sum(y)
        a = (sum_x * sum_y).mul_(2).add_(81 * C1)
        b = _box_sum(x * y).mul_(18).sub_(a).add_(81 * (C1 + C2))
        c = (sum_x * sum_x).addcmul_(sum_y, sum_y).add_(81 * C1)
        d = _box_sum((x * x).addcmul_(y, y)).mul_(9).sub_(c).add_(81 * (C1 + C2))
        inverse = (c * d).reciprocal_()
        ssim = (a * b).mul_(inverse)
        by_sum = (b - a).mul_(sum_y).addcmul_((c - d).mul_(ssim), sum_x).mul_(inverse)
        ctx.save_for_backward(x, y, by_sum, a.mul_(inverse), ssim / d)
        return ssim.mean()

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, None]:
        x, y, *maps = ctx.saved_tensors
        by_sum, by_products, by_squares = (_box_sum(functional.pad(each, [2, 2, 2, 2])) for each in maps)
        gradient = by_sum.addcmul_(by_products, y, value=9).addcmul_(by_squares, x, value=-9)
        return gradient.mul_(2 * outer[0] / maps[0].numel()), None


def box_ssim(output: Tensor, target: Tensor) -> Tensor:
    """The mean over a batch. Only `output` gets a gradient."""
    mean: Tensor = _BoxSsim.apply(output, target)  # type: ignore[no-untyped-call]
    return mean


def gaussian_ssim(x: Tensor, y: Tensor) -> Tensor:
    """One score an image, as scikit-image's with `gaussian_weights`, σ = 1.5 and population variances."""
    if min(x.shape[-2:]) < WINDOW:
        margins = [0, max(0, WINDOW - x.shape[-1]), 0, max(0, WINDOW - x.shape[-2])]
        x, y = (functional.pad(image, margins, "replicate") for image in (x, y))
    if on_cpu(x):
        return kernels.gaussian_ssim(x, y)
    taps = torch.from_numpy(TAPS).to(x.device, x.dtype, non_blocking=True).expand(12, 1, 1, WINDOW)
    # The variance of the difference is small where the score is high, so float32 loses little in this form.
    # The maps are planar, since that kernel does not round to TF32.
    maps = torch.cat([x, y, (x - y).square_(), x * y], 1)
    maps = functional.conv2d(functional.conv2d(maps, taps.mT, groups=12), taps, groups=12)
    mean_x, mean_y, differences, products = maps.chunk(4, 1)
    cross, gap = mean_x * mean_y, (mean_x - mean_y).square_()
    structure, luminance = products.sub_(cross).add_(C2 / 2), cross.add_(C1 / 2)
    agreement = luminance * structure
    total = luminance.add_(gap, alpha=0.5).mul_(structure.add_(differences.sub_(gap), alpha=0.5))
    return agreement.div_(total).mean((1, 2, 3))
