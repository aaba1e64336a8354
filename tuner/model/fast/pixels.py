"""From planar floats to interleaved bytes."""

import numpy as np
import torch
from torch import Tensor

from tuner.model.fast.numba_internals import Array, array, kernel

_WHITE = np.float32(255)


def to_bytes(images: Tensor) -> Tensor:
    """As the plain form, in one pass."""
    *batch, _, height, width = images.shape
    frames = images.new_empty(*batch, height, width, 3, dtype=torch.uint8)
    _gather(array(images).reshape(-1, 3, height * width), frames.numpy().reshape(-1, 3 * height * width))
    return frames


@kernel
def _gather(images: Array, frames: Array) -> None:
    for n in range(len(frames)):
        for at in range(images.shape[2]):
            for colour in range(3):
                level = images[n, colour, at] * _WHITE
                level = level if level > 0 else np.float32(0)
                frames[n, 3 * at + colour] = np.int32(np.rint(level if level < _WHITE else _WHITE))
