"""The real-time generator: tone curves predicted at 1/8 resolution, then a light touch-up at 1/2."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from tuner.model.generator import Generator, Prediction, has_fixed_size
from tuner.model.unet import SLOPE, Convolutions, UNet, as_features, as_image

_LEVELS = (2, 2, 4, 6)
"""The widths of the U-Net, in multiples of the generator's own."""
_CURVES = 6
_HINTS = 10
CENTRING = 4, -1.6
_LIMIT = 3.0
"""Bounds the log of the gain, so that one bad step cannot overflow it."""


class _WholeFrame(nn.Module):
    """Lets every position see the mean of the frame, since exposure is mostly a property of the whole."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(nn.Conv2d(width, width, 1), nn.LeakyReLU(SLOPE), nn.Conv2d(width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        summary: Tensor = self.mix(x.mean((2, 3), keepdim=True))
        return x + summary


class Blocks(nn.Module):
    """Each 2 × 2 pixels become one position with 12 channels, whose values are centred on 0."""

    def forward(self, image: Tensor) -> Tensor:
        """N × 12 × H/2 × W/2."""
        gain, offset = CENTRING
        return functional.pixel_unshuffle(image, 2).mul(gain).add_(offset)


class ToneCurve(nn.Module):
    """detail + x·(slope + curvature·x). `detail` is in blocks, to whose size the other two are enlarged."""

    def forward(self, image: Tensor, slope: Tensor, curvature: Tensor, detail: Tensor) -> Tensor:
        """The corrected image."""
        x, detail = (each.unflatten(1, (3, 4)) for each in (functional.pixel_unshuffle(image, 2), as_image(detail)))
        slope, curvature = (_resized(each, x.shape[3:]).unsqueeze(2) for each in (slope, curvature))
        blocks = torch.addcmul(detail, x, torch.addcmul(slope, curvature, x))
        return functional.pixel_shuffle(blocks.flatten(1, 2), 2)


class Compact(Generator):
    """A small U-Net predicts a tone curve for each position, and a few layers add detail."""

    multiple = 64

    def __init__(self, width: int = 16) -> None:
        """CPU and GPU kernels work on 16 channels at a time, so a `width` of 24 costs as much as one of 32."""
        super().__init__()
        widths = [width * level for level in _LEVELS]
        self.blocks = Blocks()
        self.stem = Convolutions(12, width)
        self.coarse = UNet(width + 12, widths, _CURVES + _HINTS, _WholeFrame(widths[-1]))
        self.hint = nn.Conv2d(_CURVES + _HINTS, width, 1)
        self.mix = Convolutions(width, width, width)
        self.detail = nn.Conv2d(width, 12, 3, padding=1)
        self.curve = ToneCurve()

    @torch.no_grad()
    def initialise(self, identity_start: bool) -> None:
        """With its two last layers at zero, it hands on its input exactly."""
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                nn.init.kaiming_uniform_(layer.weight, a=SLOPE)
        for parameter in (*self.coarse.head.parameters(), *self.detail.parameters()):
            parameter.mul_(0 if identity_start else 0.1)

    def castable_parts(self) -> list[nn.Module]:
        """All of its layers."""
        return [self]

    def correct(self, image: Tensor) -> Prediction:
        """Apply the predicted curves, and add the detail."""
        blocks = as_features(self.blocks(image), self)
        features = self.stem(blocks)
        overview = torch.cat([functional.avg_pool2d(each, 4) for each in (features, blocks)], 1)
        coarse = self.coarse(_resized(overview, _at_usual_scale(*overview.shape[2:])))
        detail = 0.1 * self.detail(self.mix(features + _resized(self.hint(coarse), features.shape[2:])))

        # The curve is x·(gain + bend·(1 − x)), so black stays black.
        log_gain, bend = (_LIMIT * (as_image(coarse[:, :_CURVES]) / _LIMIT).tanh()).chunk(2, 1)
        return Prediction(self.curve(image, log_gain.exp() + bend, -bend, detail))


def _at_usual_scale(height: int, width: int) -> list[int]:
    """The size at which the U-Net sees a frame. HD and 4K frames are reduced further, to look as 512-pixel ones do."""
    factor = max(1, (min(height, width) + 32) // 64)
    return [(side + 8 * factor - 1) // (8 * factor) * 8 for side in (height, width)]


def _resized(x: Tensor, size: Sequence[int]) -> Tensor:
    if has_fixed_size(x) and list(x.shape[2:]) == list(size):
        return x
    return functional.interpolate(x, list(size), mode="bilinear")
