"""Small summaries of an image, kept beside its pixels so that nothing needs a second pass over them."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tuner.data.images import Pixels

BLOCK = 8
SKETCH_SIDE = 24


def block_sums(pixels: Pixels) -> NDArray[np.float64]:
    """Integral images of brightness (0 to 1) and of its square, with an entry at every corner of the 8 × 8 blocks."""
    rows, columns = pixels.shape[0] // BLOCK, pixels.shape[1] // BLOCK
    whole = pixels[: rows * BLOCK, : columns * BLOCK]
    grey = whole[..., 0].astype(np.int32) + whole[..., 1] + whole[..., 2]
    sums = np.zeros((rows + 1, columns + 1, 2))
    for power in (1, 2):
        strips = (grey**power).reshape(rows, BLOCK, columns * BLOCK).sum(1, dtype=np.int32)
        sums[1:, 1:, power - 1] = strips.reshape(rows, columns, BLOCK).sum(2).cumsum(0).cumsum(1) / 765**power
    return sums


def sketch(pixels: Pixels) -> Pixels:
    """A tiny grey copy."""
    return np.asarray(Image.fromarray(pixels).convert("L").resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BOX))
