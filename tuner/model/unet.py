"""The U-Net from which both generators are built."""

from collections import OrderedDict
from functools import cache
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from tuner.model.forms import on_cpu

SLOPE = 0.2


def _infers_on_cpu(x: Tensor) -> bool:
    return on_cpu(x) and not torch.is_grad_enabled()


def as_features(image: Tensor, layer: nn.Module) -> Tensor:
    """Cast a float32 image to the precision and the memory format in which `layer` computes."""
    return image.to(next(layer.parameters()).dtype).contiguous(memory_format=torch.channels_last)


def as_image(features: Tensor) -> Tensor:
    return features.to(torch.float32, memory_format=torch.contiguous_format).contiguous()


class Convolution(nn.Conv2d):
    """A GPU's matrix units take channels in eights, so there odd counts, such as RGB's, are padded with zeros."""

    def forward(self, input: Tensor) -> Tensor:
        more_in, more_out = -self.in_channels % 8, -self.out_channels % 8
        if input.is_cpu or not (more_in or more_out):
            return super().forward(input)
        assert self.bias is not None
        x = functional.pad(input, [0, 0, 0, 0, 0, more_in]).contiguous(memory_format=torch.channels_last)
        weight = functional.pad(self.weight, [0, 0, 0, 0, 0, more_in, 0, more_out])
        y: Tensor = self._conv_forward(x, weight, functional.pad(self.bias, [0, more_out]))
        return y[:, : self.out_channels]


class _Upsampling(nn.ConvTranspose2d):
    """A 2 × 2 transposed convolution and a ReLU.

    A CPU computes it as a 1 × 1 convolution to four times the channels, whose gradient takes a quarter of the time.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2, 2)

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not on_cpu(input):
            return super().forward(input).relu_()
        assert self.bias is not None
        count, inputs, height, width = input.shape
        weight = self.weight.permute(2, 3, 1, 0).reshape(-1, inputs, 1, 1)
        blocks = functional.conv2d(input, weight, self.bias.repeat(4)).relu_().permute(0, 2, 3, 1)
        rows: Tensor = blocks.unflatten(3, (2, -1)).transpose(2, 3)
        return rows.reshape(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


def _pooled(x: Tensor) -> Tensor:
    if not _infers_on_cpu(x):
        return functional.max_pool2d(x, 2)
    # `max_pool2d` also records where each maximum was, which takes longer than finding it.
    rows = torch.maximum(x[:, :, ::2], x[:, :, 1::2])
    return torch.maximum(rows[..., ::2], rows[..., 1::2])


class _Activated(Convolution):
    """A 3 × 3 convolution and a leaky ReLU, which oneDNN does in one pass when no gradient is wanted."""

    def forward(self, input: Tensor) -> Tensor:
        if not _infers_on_cpu(input) or not _has_one_dnn(input.dtype):
            return functional.leaky_relu(super().forward(input), SLOPE, inplace=True)
        fused: Tensor = torch.ops.mkldnn._convolution_pointwise(
            input, self.weight, self.bias, self.padding, self.stride, self.dilation, 1, "leaky_relu", [SLOPE], ""
        )
        return fused


@cache
def _has_one_dnn(dtype: torch.dtype) -> bool:
    return torch.backends.mkldnn.is_available() and (
        dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


def convolutions(*widths: int) -> nn.Module:
    """Activated 3 × 3 convolutions from each width to the next. Stored weights number them 0, 2 and so on."""
    layers = (_Activated(inputs, outputs, 3, padding=1) for inputs, outputs in pairwise(widths))
    return nn.Sequential(OrderedDict((str(2 * index), layer) for index, layer in enumerate(layers)))


class UNet(nn.Module):
    """`widths` has one entry for each level, finest first. `bottom` is applied at the coarsest."""

    def __init__(self, inputs: int, widths: list[int], outputs: int, bottom: nn.Module | None = None) -> None:
        super().__init__()
        upward = widths[::-1]
        self.down = nn.ModuleList(map(convolutions, [inputs, *widths], widths, widths))
        self.bottom = bottom or nn.Identity()
        self.up = nn.ModuleList(map(_Upsampling, upward, upward[1:]))
        self.merge = nn.ModuleList(convolutions(2 * width, width, width) for width in upward[1:])
        self.head = Convolution(widths[0], outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for level in self.down:
            x = level(_pooled(x) if skips else x)
            skips.append(x)
        x = self.bottom(skips.pop())
        for up, merge in zip(self.up, self.merge):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        features: Tensor = self.head(x)
        return features
