"""Tables and messages for people. Users' text is never read as markup."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click


def note(text: str) -> None:
    click.echo(text, err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value))


def command(*words: object) -> str:
    return shlex.join(["tuner", *(shown(word) if isinstance(word, Path) else str(word) for word in words)])


def shown(path: Path) -> str:
    """The short way to write a path from here."""
    absolute = path.absolute()
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute)


def write_output(content: bytes | str, output: Path | None) -> None:
    if output is None:
        click.echo(content, nl=False)
        return
    from tuner.results import outputs

    outputs.write_output(output, content)
    note(f"Wrote {output}")


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "-" if value is None else " ".join(str(value).split())


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Plain aligned columns, never cut or wrapped, so that they survive `grep` and batch logs."""
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(text.ljust(width) for text, width in zip(line, widths)).rstrip() for line in lines)


def score_cells(scores: Mapping[str, float]) -> list[str]:
    return [f"{scores['psnr']:.2f}", f"{scores['ssim']:.4f}", f"{scores['delta_e']:.2f}", f"{scores['hue_error']:.2f}°"]


SCORE_HEADER = ("PSNR", "SSIM", "CIEDE2000", "hue error")


def scores_table(scores: Mapping[str, Any]) -> str:
    """A model's scores beside the uncorrected input's."""
    rows = []
    for fault, ours in scores.items():
        kinds = {"uncorrected": ours["input"], "corrected": ours, "well-exposed, after the model": ours["well_exposed"]}
        rows += [[fault, ours["images"], kind, *score_cells(values)] for kind, values in kinds.items()]
    return table(["set", "images", "frames", *SCORE_HEADER], rows)
