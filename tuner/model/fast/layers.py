"""Faster forms of the networks' layers. Each has the parameters of the plain layer that it stands in for."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tuner.model import compact, lmspec, unet
from tuner.model.fast import tone
from tuner.model.torch_internals import activated_convolution, can_fuse_activations


class FusedConvolutions(unet.Convolutions):
    """Without gradients, oneDNN does a convolution and its activation in one pass."""

    def forward(self, input: Tensor) -> Tensor:
        """As the plain form."""
        fuses = not torch.is_grad_enabled() and can_fuse_activations(input.dtype)
        for layer in self:
            if not fuses:
                input = layer(input)
            elif isinstance(layer, nn.Conv2d):
                input = activated_convolution(input, layer, unet.SLOPE)
        return input


class PointwiseUpsampling(unet.Upsampling):
    """A 1 × 1 convolution to four times the channels, whose gradient takes a CPU a quarter of the time."""

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        """As the plain form."""
        assert self.bias is not None
        count, inputs, height, width = input.shape
        weight = self.weight.permute(2, 3, 1, 0).reshape(-1, inputs, 1, 1)
        blocks = functional.conv2d(input, weight, self.bias.repeat(4)).relu_().permute(0, 2, 3, 1)
        rows: Tensor = blocks.unflatten(3, (2, -1)).transpose(2, 3)
        return rows.reshape(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


class SummedEnlargement(lmspec.Enlargement):
    """A sum of products, since no convolution kernel suits three channels."""

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        """As the plain form."""
        assert self.bias is not None
        blocks = self.bias[:, None].expand(3, 4).reshape(12, 1, 1)
        for plane, weights in zip(input.split(1, 1), self.weight):
            blocks = torch.addcmul(blocks, plane, weights.reshape(12, 1, 1))
        return functional.pixel_shuffle(blocks, 2)


class PaddedConvolution(nn.Conv2d):
    """A GPU's matrix units take channels in eights, so odd counts, such as RGB's, are padded with zeros."""

    def forward(self, input: Tensor) -> Tensor:
        """As the plain form."""
        more_in, more_out = -self.in_channels % 8, -self.out_channels % 8
        if not (more_in or more_out):
            return super().forward(input)
        assert self.bias is not None
        x = functional.pad(input, [0, 0, 0, 0, 0, more_in]).contiguous(memory_format=torch.channels_last)
        weight = functional.pad(self.weight, [0, 0, 0, 0, 0, more_in, 0, more_out])
        y = functional.conv2d(x, weight, functional.pad(self.bias, [0, more_out]), self.stride, self.padding)
        return y[:, : self.out_channels]


class CompiledBlocks(compact.Blocks):
    """One pass over the pixels."""

    def forward(self, image: Tensor) -> Tensor:
        """As the plain form."""
        return tone.scaled_blocks(image, *compact.CENTRING) if _suits_kernels(image) else super().forward(image)


class CompiledToneCurve(compact.ToneCurve):
    """One pass over the pixels, which enlarges the curves as it goes."""

    def forward(self, image: Tensor, slope: Tensor, curvature: Tensor, detail: Tensor) -> Tensor:
        """As the plain form."""
        return (tone.toned if _suits_kernels(image) else super().forward)(image, slope, curvature, detail)


def _suits_kernels(image: Tensor) -> bool:
    """The kernels check no bounds, and give the image no gradient."""
    return image.shape[1] == 3 and not image.requires_grad
