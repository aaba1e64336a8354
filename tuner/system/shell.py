"""Paths, commands and values as a user would type them."""

import shlex
from pathlib import Path


def shown(path: Path) -> str:
    """The short way to write a path from here."""
    absolute = path.absolute()
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute)


def command(*words: object) -> str:
    """A `tuner` command line that can be pasted into a shell."""
    return shlex.join(["tuner", *(shown(word) if isinstance(word, Path) else str(word) for word in words)])


def cell_text(value: object) -> str:
    """A value as it stands in a table, on one line."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return "-" if value is None else " ".join(str(value).split())
