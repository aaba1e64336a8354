"""Rows and texts as files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tuner.report.formats import Table, serialised
from tuner.report.words import WORDS
from tuner.sweep.outputs import format_of, require_no_other_format, write_output

__all__ = ["Table", "arranged", "kind_for", "require_no_other_format", "save", "serialised", "words_in"]

Rows = list[dict[str, Any]]


def save(path: Path, content: bytes | str) -> None:
    """Write a file that the user named, but never over one of a sweep, a model or a data set."""
    write_output(path, content)


def arranged(rows: Rows, order: str | None, limit: int | None) -> Rows:
    """The first rows, sorted by a column."""
    from tuner.report.tables import sorted_rows

    return (sorted_rows(rows, order) if order else rows)[:limit]


def kind_for(output: Path | None, kinds: Sequence[str]) -> str:
    """The format that a file's name asks for. The first is for a terminal and for a `.txt`."""
    if output is None or output.suffix.lower() in (".txt", ".log"):
        return kinds[0]
    return format_of(output, kinds)


def words_in(rows: Rows) -> list[str]:
    """What the words in a table of trials mean."""
    used = {word for row in rows for key, value in row.items() if value is not None for word in (key, value)}
    return [f"{word}: {meaning}" for word, meaning in WORDS.items() if word in used]
