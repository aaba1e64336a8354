"""Lengths of time, as users write and read them."""

import re

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"(\d+(?:\.\d+)?) *(d|h|m|s)(?:ays?|ours?|rs?|in(?:ute)?s?|ec(?:ond)?s?)? *"


def parse_duration(text: str) -> float:
    """Seconds in a text such as `90s`, `1.5h` or `1d12h`."""
    cleaned = text.strip().lower()
    seconds = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, cleaned))
    if not re.fullmatch(f"({_PART})+", cleaned) or seconds <= 0:
        raise ValueError(f"expected a length of time with its unit, such as 90s, 30m, 12h or 2d, but it is {text!r}")
    return seconds


def format_duration(seconds: float) -> str:
    """A short text that `parse_duration` can read, such as `1h05m`."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
