"""The real-time generator: tone curves predicted at 1/8 resolution, then a light touch-up at 1/2."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tuner.model.generator import Generator
from tuner.model.unet import Convolution, UNet, as_features, as_image, convolution

# CPU and GPU kernels work on 16 channels at a time, so 24 would cost as much as 32.
_DETAIL = 16
_WIDTHS = [32, 32, 64, 96]
_CURVES = 6
_HINTS = 10


class _WholeFrame(nn.Module):
    """Lets every position see the mean of the frame, since exposure is mostly a property of the whole."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.Conv2d(width, width, 1), nn.LeakyReLU(0.2), nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        summary: Tensor = self.mix(x.mean((2, 3), keepdim=True))
        return x + summary


class Compact(Generator):
    multiple = 64
    lightness = 4

    def __init__(self, identity_start: bool) -> None:
        super().__init__()
        self.stem = nn.Sequential(*convolution(12, _DETAIL))
        self.coarse = UNet(_DETAIL + 12, _WIDTHS, _CURVES + _HINTS, _WholeFrame(_WIDTHS[-1]))
        self.hint = nn.Conv2d(_CURVES + _HINTS, _DETAIL, 1)
        self.mix = nn.Sequential(*convolution(_DETAIL, _DETAIL), *convolution(_DETAIL, _DETAIL))
        self.detail = Convolution(_DETAIL, 12, 3, padding=1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                nn.init.kaiming_uniform_(layer.weight, a=0.2)
        for last in (self.coarse.head, self.detail):
            for parameter in last.parameters():
                parameter.data.mul_(0 if identity_start else 0.1)

    def networks(self) -> list[nn.Module]:
        return [self]

    def correct(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        blocks = functional.pixel_unshuffle(image, 2)
        centred = as_features(4 * (blocks - 0.4), self)
        features = self.stem(centred)
        coarse = self.coarse(torch.cat([functional.avg_pool2d(x, 4) for x in (features, centred)], 1))

        curves = as_image(coarse[:, :_CURVES])
        curves = torch.cat([curves[:, :3].exp(), curves[:, 3:]], 1)
        gain, bend = _quadruple(curves).unsqueeze(2).chunk(2, 1)
        residual = as_image(self.detail(self.mix(features + _quadruple(self.hint(coarse))))).unflatten(1, (3, 4))

        x = blocks.unflatten(1, (3, 4))
        toned = x * torch.addcmul(gain, bend, 1 - x)
        return functional.pixel_shuffle(torch.add(toned, residual, alpha=0.1).flatten(1, 2), 2), []


def _quadruple(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=4, mode="bilinear")
