"""The commands that run a sweep."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tuner.cli import options
from tuner.cli.printing import command, note, shown
from tuner.errors import RunError
from tuner.stopping import Stop, Stopped

if TYPE_CHECKING:
    from tuner.runtime.sweep import Run


def run_of(
    trials: int | None = None,
    budget: float | None = None,
    time_limit: float | None = None,
    workers: int | None = None,
    gpus_per_worker: float | None = None,
    address: str | None = None,
) -> "Run":
    stop = Stop(time_limit)
    from tuner.runtime.capacity import Demand
    from tuner.runtime.sweep import Run
    from tuner.search.events import Limits

    return Run(
        Limits(trials, budget),
        Demand(workers, gpus_per_worker),
        address,
        stop,
        on_note=partial(print, file=sys.stderr, flush=True),
    )


@contextmanager
def _attended(path: Path, run: "Run") -> Iterator["Run"]:
    """Show progress, and then either the results or the way to go on."""
    from dataclasses import replace

    from tuner.cli.progress import showing_status
    from tuner.cli.summary import closing_text
    from tuner.results.champions import read_champions
    from tuner.results.folder import MANIFEST, SweepFolder
    from tuner.results.journal import read_state

    try:
        with showing_status() as show:
            yield replace(run, on_status=show)
    except (Stopped, RunError, OSError) as ending:
        if (path / MANIFEST).exists():
            ending.add_note(f"Every finished epoch is saved. To go on: {command('resume', path)}")
        raise
    folder = SweepFolder.open(path)
    click.echo(closing_text(folder, read_state(folder), read_champions(folder)))


@click.command()
@click.argument("space", type=options.FileOrBuiltin("space"))
@options.data
@click.option("--out", type=options.PATH, help="The sweep's folder. [default: a new one under results/]")
@click.option("--subsets", metavar="LIST", help="Any of over,under,combined. [default: all that the data allows]")
@options.assignments
@click.option("--dry-run", is_flag=True, help="Show the plan and a forecast of its cost, and start nothing.")
@options.run
def sweep(
    space: str,
    data: Path,
    out: Path | None,
    subsets: str | None,
    assignments: tuple[str, ...],
    dry_run: bool,
    **how: Any,
) -> None:
    """Search SPACE, and promote a champion for each subset.

    SPACE is a YAML file, or one of lmspec-fast, compact, quick, paper, ablation.
    """
    from tuner.config.recipe_file import parse_assignments
    from tuner.config.schema import parse_subsets
    from tuner.config.space_file import load_space

    loaded, chosen = load_space(space, parse_assignments(assignments), note), parse_subsets(subsets)
    run = run_of(**how)
    from tuner.results.creation import default_folder
    from tuner.runtime.sweep import plan_sweep, start_sweep

    folder, dataset = plan_sweep(loaded, data, out or default_folder(loaded.name), chosen, run)
    if dry_run:
        from tuner.cli.summary import plan_text
        from tuner.runtime.dry_run import forecast

        note("Timing a few steps…")
        click.echo(plan_text(folder, forecast(folder, dataset, run.demand)))
        return
    note(f"Sweep folder: {shown(folder.path)}")
    with _attended(folder.path, run) as attended:
        start_sweep(folder, dataset, attended)


@click.command()
@options.folder
@click.option("--data", type=options.PATH, help="The data's new place, if it has moved.")
@click.option(
    "--accept-older-journal", is_flag=True, help="Go on from a journal that has lost lines. Champions are kept aside."
)
@options.run
def resume(folder: Path, data: Path | None, accept_older_journal: bool, **how: Any) -> None:
    """Go on with a sweep, or extend it with more trials or budget."""
    run = run_of(**how)
    from tuner.runtime.sweep import resume_sweep

    with _attended(folder, run) as attended:
        resume_sweep(folder, data, attended, accept_older_journal=accept_older_journal)


@click.command()
@click.option("--out", type=options.PATH, help="The sweep's folder. [default: a new one under results/]")
@click.pass_context
def demo(context: click.Context, out: Path | None) -> None:
    """Run a small real sweep on pairs made from scikit-image's photographs."""
    from tuner.data.demo import write_demo_data
    from tuner.files import appearing
    from tuner.results.creation import default_folder, reserve

    out = out or default_folder("demo")
    reserve(out)
    if not (out / "data").exists():
        with appearing(out / "data") as scratch:
            write_demo_data(scratch)
    note(f"Made pairs with simulated faults in {shown(out / 'data')}")
    context.invoke(sweep, space="demo", data=out / "data", out=out)
