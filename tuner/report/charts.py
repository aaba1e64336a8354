"""The geometry of a chart. The template turns it into SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

Point = tuple[float, float]

_LEAST_TICKS = 3


@dataclass(frozen=True)
class Axis:
    """A labelled range of values."""

    label: str
    low: float
    high: float
    log: bool = False
    names: Sequence[str] = ()
    """For choices, which stand at 0, 1, 2 and so on."""
    is_whole: bool = False

    @classmethod
    def around(cls, label: str, values: Iterable[float], *, log: bool = False) -> "Axis":
        """An axis that holds the values, with a margin."""
        numbers = list(values) or [0, 1]
        low, high = min(numbers), max(numbers)
        if log:
            return cls(label, low / 1.15, high * 1.15, log)
        margin = 0.04 * (high - low) or 0.01
        return cls(label, low - margin, high + margin, is_whole=all(type(number) is int for number in numbers))

    @classmethod
    def of_choices(cls, label: str, names: Sequence[str]) -> "Axis":
        """An axis with a place for each name."""
        return cls(label, -0.5, len(names) - 0.5, names=names)

    def share(self, value: float) -> float:
        """How far along the axis a value lies: below 0 or above 1 if it is beyond an end."""
        low, here, high = (math.log(each) if self.log else each for each in (self.low, value, self.high))
        return (here - low) / (high - low)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values along the axis, each with its text."""
        if self.names:
            return [(float(place), name) for place, name in enumerate(self.names)][:: 1 + len(self.names) // 9]
        values = (self._log_ticks() if self.log else []) or self._even_ticks()
        return [(value, f"{value:g}") for value in values]

    def _log_ticks(self) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for multiples in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
            values = [
                value for power in powers for m in multiples if self.low <= (value := m * 10.0**power) <= self.high
            ]
            if len(values) >= _LEAST_TICKS:
                return values[:: 1 + len(values) // 7]
        return []

    def _even_ticks(self) -> list[float]:
        unit = 10.0 ** math.floor(math.log10((self.high - self.low) / 6))
        step = next(m * unit for m in (1, 2, 5, 10) if (self.high - self.low) / (m * unit) <= 6)
        step = max(step, 1) if self.is_whole else step
        return [round(n * step, 12) for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


@dataclass(frozen=True)
class Mark:
    """A line or a dot."""

    style: str
    place: str
    """A line's points, or a dot's centre."""
    tip: str
    trial: str | None = None
    """What a click on it selects."""


@dataclass
class Chart:
    """Lines, dots and rules, in the coordinates of the page. What lies beyond the axes is cut off."""

    x: Axis
    y: Axis
    width: int = 420
    height: int = 260
    lines: list[Mark] = field(default_factory=list)
    dots: list[Mark] = field(default_factory=list)
    rules: list[tuple[float, str]] = field(default_factory=list)
    left, right, top, bottom = 52, 18, 18, 38

    def across(self, value: float) -> float:
        """A value's distance from the left edge."""
        return round(self.left + self.x.share(value) * (self.width - self.left - self.right), 1)

    def down(self, value: float) -> float:
        """A value's distance from the top."""
        return round(self.height - self.bottom - self.y.share(value) * (self.height - self.top - self.bottom), 1)

    def line(self, style: str, points: Sequence[Point], tip: str, trial: str | None = None) -> None:
        """Add a line through the points."""
        self.lines.append(Mark(style, " ".join(f"{self.across(x)},{self.down(y)}" for x, y in points), tip, trial))

    def dot(self, style: str, point: Point, tip: str, trial: str | None = None) -> None:
        """Add a dot."""
        self.dots.append(Mark(style, f"{self.across(point[0])},{self.down(point[1])}", tip, trial))

    def rule(self, x: float, label: str) -> None:
        """Add a labelled vertical line."""
        self.rules.append((self.across(x), label))
