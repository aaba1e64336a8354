"""The commands that run a sweep."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tuner.cli import options
from tuner.cli.printing import note, steady_notes
from tuner.config.plugins import Plugins
from tuner.config.run_options import RunOptions

if TYPE_CHECKING:
    from tuner.api.requests import ResumeRequest, SweepRequest

_out = click.option("--out", type=options.PATH, help="The sweep's folder. [default: a new one under results/]")


def sweep_request(
    space: str,
    data: Path,
    out: Path | None,
    subsets: str | None,
    settings: dict[str, Any],
    plugins: tuple[str, ...],
    earlier: tuple[Path, ...],
    **how: Any,
) -> "SweepRequest":
    """The request that `sweep`'s parameters stand for."""
    from tuner.api.requests import SweepRequest

    return SweepRequest(space, data, out, subsets, settings, RunOptions.parsed(how), Plugins.given(plugins), earlier)


def resume_request(
    folder: Path, data: Path | None, accept_older_journal: bool, plugins: tuple[str, ...], space: str | None, **how: Any
) -> "ResumeRequest":
    """The request that `resume`'s parameters stand for."""
    from tuner.api.requests import ResumeRequest

    return ResumeRequest(folder, data, accept_older_journal, RunOptions.parsed(how), Plugins.given(plugins), space)


def _run_and_show(request: "SweepRequest | ResumeRequest") -> None:
    from tuner.api.sweeps import open_sweep
    from tuner.cli.progress import showing_status
    from tuner.cli.summary import closing_text

    with showing_status() as show:
        folder = request.run(steady_notes(), show)
    click.echo(closing_text(open_sweep(folder).summary(request.plugins)))


@click.command()
@click.argument("space", type=options.FileOrBuiltin("space"))
@options.data
@_out
@click.option("--subsets", metavar="LIST", help="Any of over,under,combined. [default: all that the data allows]")
@options.settings
@click.option(
    "--from",
    "earlier",
    multiple=True,
    metavar="DIR",
    type=options.PATH,
    help="Start from what this earlier sweep learned, even on other data. Repeatable.",
)
@click.option("--dry-run", is_flag=True, help="Show the plan and a forecast of its cost, and start nothing.")
@options.plugins
@options.run
def sweep(dry_run: bool, **parameters: Any) -> None:
    """Search SPACE, and promote a champion for each subset.

    SPACE is a YAML file, or one of lmspec-fast, compact, quick, paper, ablation.
    """
    from tuner.cli.summary import forecast_text

    request = sweep_request(**parameters)
    if dry_run:
        click.echo(forecast_text(request.forecast(note)))
    else:
        _run_and_show(request)


@click.command()
@options.folder
@click.option("--data", type=options.PATH, help="The data's new place, if it has moved.")
@click.option("--space", type=options.FileOrBuiltin("space"), help="New ranges, settings or recipes to try.")
@click.option(
    "--accept-older-journal", is_flag=True, help="Go on from a journal that has lost lines. Champions are kept aside."
)
@options.plugins
@options.run
def resume(**parameters: Any) -> None:
    """Go on with a sweep, or extend it with more trials or budget."""
    _run_and_show(resume_request(**parameters))


@click.command()
@_out
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Of the trainings and the search.")
def demo(out: Path | None, seed: int) -> None:
    """Run a small real sweep on pairs made from scikit-image's photographs."""
    from tuner.api.requests import demo_request

    _run_and_show(demo_request(out, seed, note))
