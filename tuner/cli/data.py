"""The `data` commands."""

from pathlib import Path

import click

from tuner.cli import options
from tuner.cli.printing import SCORE_HEADER, command, note, print_json, score_cells, table


@click.group()
def data() -> None:
    """Check pairs, or make them from good frames."""


@data.command()
@click.argument("path", metavar="DATA", type=options.PATH)
@options.as_json
def check(path: Path, as_json: bool) -> None:
    """Read every pair, and report counts, sizes, problems and the uncorrected scores."""
    from tuner.data.dataset import load_dataset
    from tuner.data.pair import SPLITS
    from tuner.errors import listing
    from tuner.inference.overview import overview

    dataset = load_dataset(path)
    for text in dataset.notes:
        note(text)
    found = overview(dataset)
    if as_json:
        print_json(found)
        return
    rows = [
        [fault, *(of[split] for split in SPLITS), *score_cells(of["input"]), listing(of["sizes"], 3)]
        for fault, of in found.items()
    ]
    click.echo(table(["subset", *SPLITS, *SCORE_HEADER, "sizes"], rows))
    click.echo(f"\nScores are the uncorrected input's, on the test split.\nDecoded frames are in {dataset.store.path}")
    click.echo(f"Next: {command('sweep', 'quick', '--data', path)}")


@data.command()
@click.argument("frames", type=options.PATH)
@click.argument("out", type=options.PATH)
@click.option("--seed", type=click.IntRange(0), default=0, help="Decides the faults and the splits.")
def synth(frames: Path, out: Path, seed: int) -> None:
    """Make pairs in OUT by simulating exposure faults on the well-exposed FRAMES."""
    from tuner.data.synthesis import synthesise

    counts = ", ".join(f"{count} {split}" for split, count in synthesise(frames, out, seed, note).items())
    click.echo(f"Wrote {counts} pairs for each of over and under.\nNext: {command('data', 'check', out)}")
