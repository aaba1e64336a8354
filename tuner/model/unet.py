"""The U-Net from which both generators are built."""

from itertools import pairwise

import torch
from torch import Tensor, nn

SLOPE = 0.2


def as_features(image: Tensor, layer: nn.Module) -> Tensor:
    """Cast a float32 image to the precision and the memory format in which `layer` computes."""
    return image.to(next(layer.parameters()).dtype).contiguous(memory_format=torch.channels_last)


def as_image(features: Tensor) -> Tensor:
    """The reverse of `as_features`."""
    return features.to(torch.float32, memory_format=torch.contiguous_format).contiguous()


class Convolutions(nn.Sequential):
    """3 × 3 convolutions from each width to the next, each with a leaky ReLU."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        for inputs, outputs in pairwise(widths):
            self.append(nn.Conv2d(inputs, outputs, 3, padding=1))
            self.append(nn.LeakyReLU(SLOPE, inplace=True))


class Upsampling(nn.ConvTranspose2d):
    """A 2 × 2 transposed convolution and a ReLU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2, 2)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        """Double the height and the width."""
        return super().forward(input).relu_()


class UNet(nn.Module):
    """`widths` has one entry for each level, finest first. `bottom` is applied at the coarsest."""

    def __init__(self, inputs: int, widths: list[int], outputs: int, bottom: nn.Module | None = None) -> None:
        super().__init__()
        upward = widths[::-1]
        self.down = nn.ModuleList(Convolutions(before, width, width) for before, width in pairwise([inputs, *widths]))
        self.pool = nn.MaxPool2d(2)
        self.bottom = bottom or nn.Identity()
        self.up = nn.ModuleList(Upsampling(before, width) for before, width in pairwise(upward))
        self.merge = nn.ModuleList(Convolutions(2 * width, width, width) for width in upward[1:])
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        """Features at the input's size."""
        skips: list[Tensor] = []
        for level in self.down:
            x = level(self.pool(x) if skips else x)
            skips.append(x)
        x = self.bottom(skips.pop())
        for up, merge in zip(self.up, self.merge):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        features: Tensor = self.head(x)
        return features
