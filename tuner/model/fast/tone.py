"""The compact generator's work at full resolution. A block is 2 × 2 pixels, and its channel is 4·colour + place."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tuner.model.fast.numba_internals import Array, array, kernel


def scaled_blocks(image: Tensor, gain: float, offset: float) -> Tensor:
    """N × 12 × H/2 × W/2, channels last."""
    count, _, height, width = image.shape
    blocks = image.new_empty(count, height // 2, width // 2, 12)
    _to_blocks(array(image), np.float32(gain), np.float32(offset), blocks.numpy())
    return blocks.permute(0, 3, 1, 2)


@kernel
def _to_blocks(image: Array, gain: Any, offset: Any, blocks: Array) -> None:
    for n in range(len(image)):
        for row in range(blocks.shape[1]):
            for column in range(blocks.shape[2]):
                for channel in range(12):
                    x = image[n, channel // 4, 2 * row + channel // 2 % 2, 2 * column + channel % 2]
                    blocks[n, row, column, channel] = gain * x + offset


def toned(image: Tensor, slope: Tensor, curvature: Tensor, detail: Tensor) -> Tensor:
    """detail + x·(slope + curvature·x). `detail` is in blocks, to whose size the other two are enlarged."""
    output: Tensor = _Toned.apply(image, torch.cat([slope, curvature], 1), detail.float())  # type: ignore[no-untyped-call]
    return output


class _Toned(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, curves: Tensor, detail: Tensor) -> Tensor:
        rows, columns = map(_neighbours, curves.shape[2:], detail.shape[2:])
        ctx.image, ctx.rows, ctx.columns = array(image), rows, columns
        curves, detail, output = curves.permute(0, 2, 3, 1), detail.permute(0, 2, 3, 1), image.new_empty(image.shape)
        ctx.shapes = curves.shape, detail.shape
        _tone(ctx.image, rows, columns, array(curves), array(detail), output.numpy())
        return output

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[None, Tensor, Tensor]:
        curves, detail = outer[0].new_zeros(ctx.shapes[0]), outer[0].new_empty(ctx.shapes[1])
        _untone(ctx.image, ctx.rows, ctx.columns, curves.numpy(), detail.numpy(), array(outer[0]))
        return None, curves.permute(0, 3, 1, 2), detail.permute(0, 3, 1, 2)


Neighbours = tuple[Array, Array, Array]


@lru_cache(maxsize=64)
def _neighbours(coarse: int, fine: int) -> Neighbours:
    """For each fine position, the two coarse ones that bilinear enlargement mixes, and the share of the second."""
    at = ((np.arange(fine) + 0.5) * coarse / fine - 0.5).clip(0, coarse - 1)
    before = at.astype(np.uint64)
    return before, np.minimum(before + 1, coarse - 1), (at - before).astype(np.float32)


@kernel
def _tone(image: Array, rows: Neighbours, columns: Neighbours, curves: Array, detail: Array, output: Array) -> None:
    line = np.empty(curves.shape[2:], np.float32)
    for n in range(len(image)):
        for row in range(detail.shape[1]):
            above, below, down = curves[n, rows[0][row]], curves[n, rows[1][row]], rows[2][row]
            for at in range(len(line)):
                for each in range(6):
                    line[at, each] = above[at, each] + down * (below[at, each] - above[at, each])
            for column in range(detail.shape[2]):
                left, right, across = columns[0][column], columns[1][column], columns[2][column]
                for colour in range(3):
                    slope = line[left, colour] + across * (line[right, colour] - line[left, colour])
                    bend = line[left, colour + 3] + across * (line[right, colour + 3] - line[left, colour + 3])
                    for place in range(4):
                        pixel = n, colour, 2 * row + place // 2, 2 * column + place % 2
                        x = image[pixel]
                        output[pixel] = detail[n, row, column, 4 * colour + place] + x * (slope + bend * x)


@kernel
def _untone(image: Array, rows: Neighbours, columns: Neighbours, curves: Array, detail: Array, pull: Array) -> None:
    """The gradients of `_tone`, in the places of its arguments."""
    line = np.zeros(curves.shape[2:], np.float32)
    for n in range(len(image)):
        for row in range(detail.shape[1]):
            for column in range(detail.shape[2]):
                left, right, across = columns[0][column], columns[1][column], columns[2][column]
                for colour in range(3):
                    slope = bend = np.float32(0)
                    for place in range(4):
                        pixel = n, colour, 2 * row + place // 2, 2 * column + place % 2
                        detail[n, row, column, 4 * colour + place] = pull[pixel]
                        slope, bend = slope + pull[pixel] * image[pixel], bend + pull[pixel] * image[pixel] ** 2
                    line[left, colour] += slope - across * slope
                    line[left, colour + 3] += bend - across * bend
                    line[right, colour] += across * slope
                    line[right, colour + 3] += across * bend
            above, below, down = curves[n, rows[0][row]], curves[n, rows[1][row]], rows[2][row]
            for at in range(len(line)):
                for each in range(6):
                    above[at, each] += line[at, each] - down * line[at, each]
                    below[at, each] += down * line[at, each]
                    line[at, each] = 0
