"""Tables and messages for people. Users' text is never read as markup."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from tuner.config.measures import MEASURES, score_text
from tuner.system.shell import cell_text


def note(text: str) -> None:
    """A line for the user that is not the command's result."""
    click.echo(text, err=True)


def print_json(value: Any) -> None:
    """One JSON value, on one line."""
    click.echo(json.dumps(value))


def steady_notes() -> Callable[[str], None]:
    """Like `note`, but to standard error as it is now. During a sweep, `sys.stderr` is Ray's log."""
    return partial(click.echo, file=sys.stderr)


def write_output(content: bytes | str, output: Path | None) -> None:
    """To the file that the user named, or else to standard output."""
    if output is None:
        click.echo(content, nl=False)
        return
    from tuner.api.outputs import save

    save(output, content)
    note(f"Wrote {output}")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Plain aligned columns, never cut or wrapped, so that they survive `grep` and batch logs."""
    lines = [list(header), *([cell_text(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(text.ljust(width) for text, width in zip(line, widths)).rstrip() for line in lines)


def score_cells(scores: Mapping[str, float]) -> list[str]:
    """The cells under `SCORE_HEADER`."""
    return [score_text(scores, name) for name in MEASURES]


SCORE_HEADER = tuple(measure.label for measure in MEASURES.values())


def scores_table(scores: Mapping[str, Any]) -> str:
    """A model's scores beside the uncorrected input's."""
    rows = []
    for fault, ours in scores.items():
        kinds = {"uncorrected": ours["input"], "corrected": ours, "well-exposed, after the model": ours["well_exposed"]}
        rows += [[fault, ours["images"], kind, *score_cells(values)] for kind, values in kinds.items()]
    return table(["set", "images", "frames", *SCORE_HEADER], rows)
