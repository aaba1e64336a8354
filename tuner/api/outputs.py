"""Rows and texts as files."""

from pathlib import Path
from typing import Any

from tuner.sweep.outputs import write_output

Rows = list[dict[str, Any]]


def save(path: Path, content: bytes | str) -> None:
    """Write a file that the user named, but never over one of a sweep, a model or a data set."""
    write_output(path, content)


def arranged(rows: Rows, order: str | None, limit: int | None) -> Rows:
    """The first rows, sorted by a column."""
    from tuner.report.tables import sorted_rows

    return (sorted_rows(rows, order) if order else rows)[:limit]


def serialised(rows: Rows, kind: str) -> bytes:
    """Rows as `json`, `csv` or `parquet`."""
    from tuner.report import tables

    return tables.serialised(rows, kind)
