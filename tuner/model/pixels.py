"""Between 8-bit frames and the float images that networks take."""

import torch
from torch import Tensor


def to_float(frames: Tensor) -> Tensor:
    """… × H × W × RGB bytes become … × RGB × H × W floats, 0 to 1."""
    return frames.movedim(-1, -3).to(torch.float32, memory_format=torch.contiguous_format).div_(255)


def to_bytes(images: Tensor) -> Tensor:
    """The reverse of `to_float`, with rounding and clamping."""
    return torch.stack(images.mul(255).clamp_(0, 255).round_().to(torch.uint8).unbind(-3), -1)
