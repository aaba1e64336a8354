"""How a player shows a recording's frames: their colours, their fields and which way up they are."""

from dataclasses import dataclass, replace
from enum import IntEnum
from fractions import Fraction
from typing import Self

import av
import numpy as np
from av.sidedata.sidedata import Type

from tuner.inference.video.filters import Filters

_BT709, _UNTAGGED, _BT470, _SMPTE170, _BT2020 = 1, 2, 5, 6, 9
"""Matrices between YUV and RGB, as ITU-T H.273 numbers them."""
_PQ = 16
_MOST_SD_LINES = 576
_EXACT = "flags=bilinear+accurate_rnd+full_chroma_int"
"""Without these, the conversion to RGB darkens the picture by about a level. The way back needs none."""

_UPRIGHT = (1, 0, 0, 1)
_TURNS = {
    _UPRIGHT: (),
    (-1, 0, 0, 1): ("hflip",),
    (1, 0, 0, -1): ("vflip",),
    (-1, 0, 0, -1): ("hflip", "vflip"),
    (0, 1, -1, 0): ("transpose=clock",),
    (0, -1, 1, 0): ("transpose=cclock",),
    (0, 1, 1, 0): ("transpose=cclock_flip",),
    (0, -1, -1, 0): ("transpose=clock_flip",),
}
"""The filters for each display matrix, by the signs of its top left four."""


class FieldOrder(IntEnum):
    """FFmpeg's numbers. Its other two say only that the fields are stored interleaved, as decoded ones always are."""

    PROGRESSIVE = 1
    TOP_FIRST = 2
    BOTTOM_FIRST = 3


_TAGGED_ORDERS = {
    2: FieldOrder.TOP_FIRST,
    3: FieldOrder.BOTTOM_FIRST,
    4: FieldOrder.TOP_FIRST,
    5: FieldOrder.BOTTOM_FIRST,
}


@dataclass(frozen=True)
class Appearance:
    """What the output must say of itself, to look like the input."""

    width: int
    height: int
    pixel_aspect: Fraction | None
    field_order: FieldOrder
    colour_matrix: int
    primaries: int
    transfer: int
    turns: tuple[str, ...]
    """The filters that put the pixels upright, as the model has learned them."""
    display_matrix: list[int] | None
    """What is left for the player to turn: interlaced lines must stay lines, and a slant would crop the picture."""

    @classmethod
    def of(cls, first: av.VideoFrame, stream: av.VideoStream) -> Self:
        """Read from a recording's first frame."""
        order, matrix = _field_order(first, stream), _display_matrix(first)
        turns = _TURNS.get(_signs(matrix)) if matrix else ()
        is_left_to_player = turns is None or (bool(turns) and order != FieldOrder.PROGRESSIVE)
        turns = () if is_left_to_player or turns is None else turns
        width, height = first.width, first.height
        stated = stream.sample_aspect_ratio or stream.cctx.sample_aspect_ratio
        aspect = Fraction(stated.numerator, stated.denominator) if stated else None
        if any(turn.startswith("transpose") for turn in turns):
            width, height, aspect = height, width, aspect and 1 / aspect
        colours = _colour_matrix(first)
        return cls(
            width,
            height,
            aspect,
            order,
            colours if colours in (_BT470, _SMPTE170, _BT2020) else _BT709,
            first.color_primaries,
            first.color_trc,
            turns,
            matrix if is_left_to_player else None,
        )

    @property
    def is_interlaced(self) -> bool:
        """Whether odd and even lines show different moments."""
        return self.field_order != FieldOrder.PROGRESSIVE

    @property
    def is_pq(self) -> bool:
        """Whether it is HDR10's kind of HDR. The other kind, HLG, is made to look right as ordinary video."""
        return self.transfer == _PQ

    @property
    def is_wide_gamut(self) -> bool:
        """Whether its colours would be wrong without its tags."""
        return self.primaries == _BT2020

    def untagged(self) -> Self:
        """The same, with the colour matrix that a player takes for granted."""
        return replace(self, colour_matrix=_usual_matrix(self.height))

    def to_rgb(self, frame: av.VideoFrame) -> list[str]:
        """The filters that give a decoded frame's upright RGB."""
        scale = f"scale=in_color_matrix={_colour_matrix(frame)}:interl={self.is_interlaced:d}:{_EXACT}"
        return [scale, "format=gbrp", *self.turns, "scale", "format=rgb24"]  # By way of planes, it is faster.

    def from_rgb(self, layout: str) -> list[str]:
        """The filters that give the encoder's frames. They keep the first size, should the recording's change."""
        colours = f"out_color_matrix={self.colour_matrix}:out_range=tv"
        scale = f"scale={self.width}:{self.height}:{colours}:interl={self.is_interlaced:d}:flags=area"
        fields = {FieldOrder.PROGRESSIVE: "prog", FieldOrder.TOP_FIRST: "tff", FieldOrder.BOTTOM_FIRST: "bff"}
        return [scale, f"format={layout}", f"setfield={fields[self.field_order]}"]


def _colour_matrix(frame: av.VideoFrame) -> int:
    is_tagged = frame.colorspace > _UNTAGGED or frame.colorspace == _BT709
    return frame.colorspace if is_tagged else _usual_matrix(frame.height)


def _usual_matrix(lines: int) -> int:
    """FFmpeg takes every untagged recording for standard definition, but players go by its size."""
    return _BT709 if lines > _MOST_SD_LINES else _SMPTE170


def _field_order(first: av.VideoFrame, stream: av.VideoStream) -> FieldOrder:
    if not first.interlaced_frame:
        return _TAGGED_ORDERS.get(stream.cctx.field_order, FieldOrder.PROGRESSIVE)
    # PyAV does not show a frame's own order, and DV states it nowhere else.
    is_top_first = Filters().apply(first, ["select=eq(interlace_type,TOPFIRST)"])
    return FieldOrder.TOP_FIRST if is_top_first else FieldOrder.BOTTOM_FIRST


def _display_matrix(frame: av.VideoFrame) -> list[int] | None:
    data = frame.side_data.get(Type.DISPLAYMATRIX)
    return None if data is None else np.frombuffer(bytes(data), np.int32).tolist()


def _signs(matrix: list[int]) -> tuple[int, int, int, int]:
    a, b, c, d = (int(np.sign(matrix[index])) for index in (0, 1, 3, 4))
    return a, b, c, d
