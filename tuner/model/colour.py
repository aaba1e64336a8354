"""CIELAB, and differences of colour in it."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

Matrix = Sequence[Sequence[float]]

_PRIMARIES = (0.412453, 0.357580, 0.180423), (0.212671, 0.715160, 0.072169), (0.019334, 0.119193, 0.950227)
_WHITE = 0.95047, 1, 1.08883
_TO_XYZ: Matrix = [[value / white for value in row] for row, white in zip(_PRIMARIES, _WHITE)]
"""Linear sRGB to XYZ over the D65 white. Its last digits decide the hue of a pixel that is clipped to white."""
_HUE_WAVES = (-0.17, 1, -30), (0.24, 2, 0), (0.32, 3, 6), (-0.20, 4, -63)

Lab = tuple[Tensor, Tensor, Tensor]


def to_lab(image: Tensor, to_xyz: Matrix = _TO_XYZ) -> Lab:
    """L*, a* and b* of N × 3 × H × W sRGB images."""
    linear = torch.where(image > 0.04045, ((image.clamp_min(0.04) + 0.055) / 1.055) ** 2.4, image / 12.92)
    red, green, blue = linear.unbind(1)
    xyz = torch.stack([r * red + g * green + b * blue for r, g, b in to_xyz])
    x, y, z = torch.where(xyz > 0.008856, xyz.clamp_min(0.008) ** (1 / 3), 7.787 * xyz + 16 / 116)
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


def ciede2000(first: Lab, second: Lab) -> Tensor:
    """The difference at each pixel, with the names of Sharma, Wu and Dalal (2005)."""
    (l1, a1, b1), (l2, a2, b2) = first, second
    stretch = 1.5 - 0.5 * _vividness((torch.hypot(a1, b1) + torch.hypot(a2, b2)) / 2)
    a1, a2 = stretch * a1, stretch * a2
    c1, c2 = torch.hypot(a1, b1), torch.hypot(a2, b2)
    turn = hue_angle((a1, b1), (a2, b2))
    c, h = (c1 + c2) / 2, (torch.atan2(b1, a1) + turn / 2).remainder(math.tau)

    t = 1 + sum(weight * (times * h + math.radians(shift)).cos() for weight, times, shift in _HUE_WAVES)
    from_grey = ((l1 + l2) / 2 - 50).square()
    lightness = (l2 - l1) / (1 + 0.015 * from_grey / (20 + from_grey).sqrt())
    chroma = (c2 - c1) / (1 + 0.045 * c)
    hue = 2 * (c1 * c2).sqrt() * (turn / 2).sin() / (1 + 0.015 * c * t)
    # The clamp keeps the exponential from denormal numbers, which are slow.
    blueness = (-((h.rad2deg() - 275) / 25).square().clamp(max=40)).exp()
    rotation = -2 * _vividness(c) * (math.radians(60) * blueness).sin()
    return (lightness.square() + chroma.square() + hue.square() + rotation * chroma * hue).sqrt()


def hue_angle(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    """The shorter turn, in radians, from one (a*, b*) to another."""
    (a1, b1), (a2, b2) = first, second
    return torch.atan2(a1 * b2 - b1 * a2, a1 * a2 + b1 * b2)


def _vividness(chroma: Tensor) -> Tensor:
    seventh = chroma * chroma.square() ** 3
    return (seventh / (seventh + 25**7)).sqrt()
