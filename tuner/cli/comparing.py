"""The command that compares methods."""

from pathlib import Path

import click

from tuner.cli import options
from tuner.cli.printing import note, print_json, table
from tuner.config.plugins import Plugins


@click.command()
@click.argument("entries", metavar="[NAME=]ENTRY...", nargs=-1, required=True)
@options.data
@click.option("--subsets", metavar="LIST", help="Any of over,under,combined. [default: the data's faults]")
@options.as_json
@click.option("-o", "--output", type=options.FILE, help="The tables, as .md, .tex, .csv or .json.")
@click.option("--per-image", type=options.FILE, help="Every frame's scores, as .csv, .json or .parquet.")
@click.option("--figure", type=options.FILE, help="A few frames side by side at full size, as .png or .tif.")
@options.plugins
def compare(
    entries: tuple[str, ...],
    data: Path,
    subsets: str | None,
    as_json: bool,
    plugins: tuple[str, ...],
    **files: Path | None,
) -> None:
    """Score several methods on the test split, by one protocol, against the first.

    An ENTRY is a model folder, a sweep folder, a folder of another method's outputs, gamma or clahe.
    """
    from tuner.api.comparing import CompareRequest

    scores, tables = CompareRequest(entries, data, subsets, Plugins.given(plugins), **files).run(note)
    if as_json:
        print_json(scores)
    else:
        click.echo("\n\n".join(f"{table(each.header, each.rows)}\n{each.caption}" for each in tables))
    for path in filter(None, files.values()):
        note(f"Wrote {path}")
