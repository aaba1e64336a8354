"""The `data` commands."""

from pathlib import Path

import click

from tuner.cli import options
from tuner.cli.printing import SCORE_HEADER, note, print_json, score_cells, table
from tuner.system.errors import listing
from tuner.system.shell import command

SPLITS = ("train", "validation", "test")


@click.group()
def data() -> None:
    """Check pairs, or make them from good frames."""


@data.command()
@click.argument("path", metavar="DATA", type=options.PATH)
@options.as_json
def check(path: Path, as_json: bool) -> None:
    """Read every pair, and report counts, sizes, problems and the uncorrected scores."""
    from tuner.api.data import check_data

    found, store = check_data(path, note)
    if as_json:
        print_json(found)
        return
    rows = [
        [fault, *(of[split] for split in SPLITS), *score_cells(of["input"]), listing(of["sizes"], 3)]
        for fault, of in found.items()
    ]
    click.echo(table(["subset", *SPLITS, *SCORE_HEADER, "sizes"], rows))
    click.echo(f"\nScores are the uncorrected input's, on the test split.\nDecoded frames are in {store}")
    click.echo(f"Next: {command('sweep', 'quick', '--data', path)}")


@data.command()
@click.argument("frames", type=options.PATH)
@click.argument("out", type=options.PATH)
@click.option("--seed", type=click.IntRange(0), default=0, help="Decides the faults and the splits.")
@click.option(
    "--both",
    type=click.FloatRange(0, 1),
    default=0,
    metavar="SHARE",
    help="Give this share of the frames more pairs, which are too bright in one part and too dark in another.",
)
def synth(frames: Path, out: Path, seed: int, both: float) -> None:
    """Make pairs in OUT by simulating exposure faults on the well-exposed FRAMES."""
    from tuner.api.data import make_pairs

    counts = ", ".join(f"{count} {split}" for split, count in make_pairs(frames, out, seed, both, note).items())
    click.echo(f"Wrote {counts} pairs for each of over and under.\nNext: {command('data', 'check', out)}")
