"""Keeping track of the stretches of a recording that could not be read."""

from tuner.system.errors import listing


class Damage:
    """A stretch lasts from a fault until the next sound key frame, since the frames between build on the fault."""

    def __init__(self) -> None:
        self._stretches: list[tuple[float, float]] = []
        self._since: float | None = None

    def begin(self, seconds: float) -> None:
        """Something was lost or garbled at this time."""
        self._since = seconds if self._since is None else min(self._since, seconds)

    def end(self, seconds: float) -> None:
        """From this time on, the picture is sound."""
        if self._since is not None and seconds > self._since:
            self.add(self._since, seconds)
            self._since = None

    def add(self, start: float, end: float) -> None:
        """A stretch whose end is known."""
        if self._stretches and start <= self._stretches[-1][1] and end >= self._stretches[-1][0]:
            earlier_start, earlier_end = self._stretches.pop()
            start, end = min(start, earlier_start), max(end, earlier_end)
        self._stretches.append((start, end))

    def times(self) -> str:
        """Such as `0:01.20 to 0:01.24`, or nothing if all is well."""
        texts = [f"{clock(start)} to {clock(end)}" for start, end in sorted(self._stretches)]
        return listing([*texts, *([] if self._since is None else [f"{clock(self._since)} to the end"])], 20)


def clock(seconds: float) -> str:
    """Minutes and seconds, as a player shows them."""
    minutes, rest = divmod(round(max(0, seconds), 2), 60)
    return f"{minutes:.0f}:{rest:05.2f}"
