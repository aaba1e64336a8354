"""The geometry of a chart. The template turns it into SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    """A labelled range of values."""

    label: str
    low: float
    high: float
    log: bool = False

    @classmethod
    def around(cls, label: str, values: Iterable[float], *, log: bool = False) -> "Axis":
        """An axis that holds the values, with a margin."""
        numbers = list(values) or [0, 1]
        low, high = min(numbers), max(numbers)
        if log:
            return cls(label, low / 1.15, high * 1.15, log)
        margin = 0.04 * (high - low) or 0.01
        return cls(label, low - margin, high + margin)

    def share(self, value: float) -> float:
        """How far along the axis a value lies. Values beyond it are drawn at its end."""
        low, here, high = (
            math.log(v) if self.log else v for v in (self.low, min(max(value, self.low), self.high), self.high)
        )
        return (here - low) / (high - low)

    def ticks(self) -> list[float]:
        """Round values along the axis."""
        if self.log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            values = [m * 10.0**power for power in powers for m in ((1, 3) if len(powers) < 5 else (1,))]
        else:
            unit = 10.0 ** math.floor(math.log10((self.high - self.low) / 5))
            step = next(m * unit for m in (1, 2, 5, 10) if (self.high - self.low) / (m * unit) <= 5)
            values = [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return [round(value, 12) for value in values if self.low <= value <= self.high]


@dataclass
class Chart:
    """Lines, dots and rules, in the coordinates of the page."""

    x: Axis
    y: Axis
    width: int = 420
    height: int = 260
    lines: list[tuple[str, str, str]] = field(default_factory=list)
    """The style, the points and the tooltip of each."""
    dots: list[tuple[str, float, float, str]] = field(default_factory=list)
    rules: list[tuple[float, str]] = field(default_factory=list)
    left, right, top, bottom = 52, 12, 16, 38

    def across(self, value: float) -> float:
        """A value's distance from the left edge."""
        return round(self.left + self.x.share(value) * (self.width - self.left - self.right), 1)

    def down(self, value: float) -> float:
        """A value's distance from the top."""
        return round(self.height - self.bottom - self.y.share(value) * (self.height - self.top - self.bottom), 1)

    def line(self, style: str, points: Sequence[Point], tip: str) -> None:
        """Add a line through the points."""
        self.lines.append((style, " ".join(f"{self.across(x)},{self.down(y)}" for x, y in points), tip))

    def dot(self, style: str, point: Point, tip: str) -> None:
        """Add a dot."""
        self.dots.append((style, self.across(point[0]), self.down(point[1]), tip))

    def rule(self, x: float, label: str) -> None:
        """Add a labelled vertical line."""
        self.rules.append((self.across(x), label))
