"""Between 8-bit frames and the float images that networks take."""

import torch
from torch import Tensor

from tuner.model.forms import on_cpu
from tuner.model.kernels import pixels


def to_float(frames: Tensor) -> Tensor:
    """… × H × W × RGB bytes become … × RGB × H × W floats, 0 to 1."""
    if on_cpu(frames):
        return pixels.to_float(frames)
    return frames.movedim(-1, -3).to(torch.float32, memory_format=torch.contiguous_format).div_(255)


def to_bytes(images: Tensor) -> Tensor:
    if on_cpu(images):
        return pixels.to_bytes(images)
    return torch.stack(images.mul(255).clamp_(0, 255).round_().to(torch.uint8).unbind(-3), -1)
