"""SSIM on a CPU: as a loss together with the mean error, and as a score."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tuner.model.fast.numba_internals import Array, array, kernel
from tuner.model.ssim import C1, C2, TAPS, WINDOW, at_least_a_window

_f = np.float32
"""A Python number would turn a kernel's arithmetic into float64."""


def fidelity_loss(output: Tensor, target: Tensor, beta: Tensor, gamma: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """As the plain form. The gradient is computed in the same pass, and only the weighted sum has one."""
    weights = beta.item(), 0 if gamma is None else gamma.item()
    loss, reconstruction, structure = _Fidelity.apply(output, target, *weights)  # type: ignore[no-untyped-call]
    return loss, reconstruction, structure


class _Fidelity(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Tensor, target: Tensor, beta: float, gamma: float) -> tuple[Tensor, ...]:
        height, width = output.shape[-2:]
        x, y = (array(image).reshape(-1, height * width) for image in (output, target))
        by_error, by_ssim = beta / x.size, -gamma / (2 * len(x) * (height - 2) * (width - 2))
        gradient = output.new_empty(output.shape)
        ctx.save_for_backward(gradient)
        if not gamma:
            mean_error = (
                sum(_signs(*planes, _f(by_error)) for planes in zip(x, y, gradient.numpy().reshape(x.shape))) / x.size
            )
            return tuple(map(output.new_tensor, (beta * mean_error, mean_error, 0)))
        # Each plane is one long row. Windows that would wrap round its edge count for nothing.
        counts, margin = np.tile(np.arange(width) < width - 2, height).astype(_f), 2 * width + 2
        maps, error, ssim = np.zeros((3, height * width + margin), _f), 0.0, 0.0
        by_sum, by_xy, by_xx = maps[:, margin:]
        for ours, theirs, out in zip(x, y, gradient.numpy().reshape(x.shape)):
            ssim += _windows(ours, theirs, width, counts, by_sum, by_xy, by_xx)
            error += _pulls(ours, theirs, width, maps, _f(by_error), _f(by_ssim), out)
        terms = error / x.size, (1 - ssim / (len(x) * (height - 2) * (width - 2))) / 2
        return tuple(map(output.new_tensor, (by_error * error + gamma / 2 + by_ssim * ssim, *terms)))

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.saved_tensors[0] * outer[0], None, None, None


@kernel
def _windows(x: Array, y: Array, width: int, counts: Array, by_sum: Array, by_xy: Array, by_xx: Array) -> Any:
    """The sum of the windows' SSIM, and its derivatives by their sums.

    With window sums in place of means, SSIM = a·b / (c·d), where each factor is 81 times the usual one.
    """
    total = _f(0)
    for at in range(len(x) - 2 * width - 2):
        sum_x = sum_y = products = squares = _f(0)
        for row in range(3):
            for column in range(3):
                there = np.uint64(at + row * width + column)
                sum_x, sum_y = sum_x + x[there], sum_y + y[there]
                products += x[there] * y[there]
                squares += x[there] * x[there] + y[there] * y[there]
        a = _f(2) * sum_x * sum_y + _f(81 * C1)
        b = _f(18) * products - a + _f(81 * (C1 + C2))
        c = sum_x * sum_x + sum_y * sum_y + _f(81 * C1)
        d = _f(9) * squares - c + _f(81 * (C1 + C2))
        inverse = counts[at] / (c * d)
        ssim = a * b * inverse
        by_sum[at] = ((b - a) * sum_y + (c - d) * ssim * sum_x) * inverse
        by_xy[at], by_xx[at] = a * inverse, ssim * c * inverse
        total += ssim
    return total


@kernel
def _pulls(x: Array, y: Array, width: int, maps: Array, by_error: Any, by_ssim: Any, out: Array) -> Any:
    """The sum of the errors, and each pixel's gradient from its error and from the nine windows that hold it."""
    total = _f(0)
    for at in range(len(x)):
        sums = products = squares = _f(0)
        for row in range(3):
            for column in range(3):
                there = np.uint64(at + row * width + column)
                sums, products, squares = sums + maps[0, there], products + maps[1, there], squares + maps[2, there]
        error = x[at] - y[at]
        sign = _f(error > 0) - _f(error < 0)
        out[at] = by_error * sign + _f(2) * by_ssim * (sums + _f(9) * (products * y[at] - squares * x[at]))
        total += abs(error)
    return total


@kernel
def _signs(x: Array, y: Array, out: Array, by_error: Any) -> Any:
    """`_pulls`, for a loss without SSIM."""
    total = _f(0)
    for at in range(len(x)):
        error = x[at] - y[at]
        out[at] = by_error * (_f(error > 0) - _f(error < 0))
        total += abs(error)
    return total


def gaussian_ssim(x: Tensor, y: Tensor) -> Tensor:
    """One score an image, as the plain form gives it."""
    x, y = at_least_a_window(x), at_least_a_window(y)
    ours, theirs = (array(image).reshape(3 * len(x), -1) for image in (x, y))
    means = [_plane_ssim(*planes, x.shape[-1]) for planes in zip(ours, theirs)]
    return x.new_tensor(means).view(-1, 3).mean(1)


@kernel
def _plane_ssim(x: Array, y: Array, width: int) -> float:
    """One row of windows at a time, so that the four maps stay in the cache."""
    rows, maps, total = len(x) // width - WINDOW + 1, np.empty((4, width), x.dtype), 0.0
    for top in range(rows):
        _blur_down(x[top * width :], y[top * width :], maps[0], maps[1], maps[2], maps[3])
        total += _row_ssim(maps[0], maps[1], maps[2], maps[3])
    return total / (rows * (width - WINDOW + 1))


@kernel
def _blur_down(x: Array, y: Array, xs: Array, ys: Array, differences: Array, products: Array) -> None:
    for at in range(len(xs)):
        mean_x = mean_y = difference = product = _f(0)
        for tap in range(WINDOW):
            there = np.uint64(at + tap * len(xs))
            weight, a, b = xs.dtype.type(TAPS[tap]), x[there], y[there]
            mean_x, mean_y = mean_x + weight * a, mean_y + weight * b
            difference, product = difference + weight * (a - b) * (a - b), product + weight * a * b
        xs[at], ys[at], differences[at], products[at] = mean_x, mean_y, difference, product


@kernel
def _row_ssim(xs: Array, ys: Array, differences: Array, products: Array) -> Any:
    total = _f(0)
    for at in range(len(xs) - WINDOW + 1):
        mean_x = mean_y = difference = product = _f(0)
        for tap in range(WINDOW):
            weight, there = xs.dtype.type(TAPS[tap]), np.uint64(at + tap)
            mean_x, mean_y = mean_x + weight * xs[there], mean_y + weight * ys[there]
            difference, product = difference + weight * differences[there], product + weight * products[there]
        cross, gap = mean_x * mean_y, (mean_x - mean_y) * (mean_x - mean_y)
        structure, luminance = product - cross + _f(C2 / 2), cross + _f(C1 / 2)
        total += luminance * structure / ((luminance + gap / _f(2)) * (structure + (difference - gap) / _f(2)))
    return total
