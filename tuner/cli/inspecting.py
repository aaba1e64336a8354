"""The commands that read a sweep. They are safe beside a running one."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tuner.cli import options
from tuner.cli.printing import note, print_json, table, write_output
from tuner.cli.progress import showing_status, status_text
from tuner.cli.summary import champions_text
from tuner.system.errors import InputError
from tuner.system.shell import command, shown

if TYPE_CHECKING:
    from tuner.api.sweeps import Sweep
    from tuner.api.trainings import Trainings, TrainingStatus

_FILE_FORMATS = ("table", "json", "csv", "parquet", "md", "tex")


def _opened(folder: Path) -> "Sweep":
    from tuner.api.sweeps import open_sweep

    return open_sweep(folder)


def _results(folder: Path) -> "Sweep | Trainings":
    from tuner.api.trainings import open_results

    return open_results(folder)


@click.command()
@options.folder
@options.as_json
@click.option("--watch", is_flag=True, help="Keep showing it until the sweep stops.")
def status(folder: Path, as_json: bool, watch: bool) -> None:
    """Show where a sweep or a training stands."""
    from tuner.api.sweeps import Sweep, wait_for_start

    if watch:
        wait_for_start(folder, note)
    if not isinstance(results := _results(folder), Sweep):
        _training_status(results, as_json, watch)
        return
    if watch:
        with showing_status() as show:
            for now in results.watch():
                show(now)
    now = results.status()
    if as_json:
        print_json(asdict(now))
        return
    following = "resume" if now.needs_resume else {"finished": "best", "failed": "trials"}.get(now.state)
    more = results.plugin_options if following == "resume" else []
    click.echo(status_text(now) + (f"\n\nNext: {command(following, folder, *more)}" if following else ""))


def _training_status(trainings: "Trainings", as_json: bool, watch: bool) -> None:
    def text(now: "TrainingStatus") -> str:
        advice = " Run the same `tuner train` again to go on." if now.state == "interrupted" else ""
        return f"{now.state.capitalize()}.{advice}\n\n{_rows_text(now.trainings)}"

    if watch:
        trainings.wait(lambda now: note(text(now) + "\n"))
    if as_json:
        print_json(asdict(trainings.status()))
    else:
        click.echo(text(trainings.status()))


@click.command()
@options.folder
@click.option("--subset", type=options.SUBSET, help="Only this study.")
@click.option("--trial", type=int, help="Show this trial's history, epoch by epoch.")
@click.option("--epochs", is_flag=True, help="A row for each epoch, not for each trial.")
@click.option("--finals", is_flag=True, help="Include the finals' reruns on fresh seeds.")
@click.option("--sort", "order", metavar="COLUMN", help="validation_ssim puts the best first. -COLUMN reverses.")
@click.option("--limit", type=click.IntRange(1), help="At most this many rows.")
@click.option("--format", "kind", type=click.Choice(_FILE_FORMATS), help="[default: by -o, or table]")
@options.output
def trials(
    folder: Path,
    subset: str | None,
    trial: int | None,
    epochs: bool,
    finals: bool,
    order: str | None,
    limit: int | None,
    kind: str | None,
    output: Path | None,
) -> None:
    """List the trials of a sweep or the seeds of a training, or their epochs."""
    from tuner.api.outputs import arranged, kind_for, serialised, words_in

    if (kind := kind or kind_for(output, _FILE_FORMATS)) == "parquet" and not output:
        raise InputError("Parquet is not text. Give a file with -o.")
    results, by_epoch = _results(folder), epochs or trial is not None
    rows = results.epochs(subset, finals=finals, trial=trial) if by_epoch else results.trials(subset, finals=finals)
    rows = arranged(rows, order, limit)
    write_output(_rows_text(rows) + "\n" if kind == "table" else serialised(rows, kind), output)
    if kind == "table" and not output and (words := words_in(rows)):
        note("\n".join(["", *words]))


def _rows_text(rows: list[dict[str, Any]]) -> str:
    from tuner.api.outputs import Table

    shown = Table.of(rows)
    return table(shown.header, shown.rows) if rows else "No trials yet."


@click.command()
@options.folder
@options.as_json
def best(folder: Path, as_json: bool) -> None:
    """Show each subset's champion, and the verdict on it."""
    sweep = _opened(folder)
    champions = sweep.champions()
    if as_json:
        print_json({subset: champion.to_json() for subset, champion in champions.items()})
    elif champions:
        click.echo(champions_text(champions))
    for text in sweep.missing_champions():
        click.echo(text, err=as_json)


@click.command()
@options.folder
@click.option("--subset", type=options.SUBSET, required=True)
@click.option("--trial", type=int, help="This trial's recipe. [default: the champion's]")
@options.output
def export(folder: Path, subset: str, trial: int | None, output: Path | None) -> None:
    """Write the recipe that trained a champion, or any trial's, seed included."""
    from tuner.api.outputs import require_no_other_format

    if output:
        require_no_other_format(output, "yaml")
    sweep = _opened(folder)
    write_output(sweep.export(subset, trial), output)
    if output:
        train = ["train", output, "--data", sweep.data, "--subset", subset, "--out", f"models/{subset}"]
        note(f"Next: {command(*train, *sweep.plugin_options)}")


@click.command()
@options.folder
@options.output
@click.option(
    "--images/--no-images",
    default=None,
    help="Embed test frames, or leave out even their names. [default: link to files that only you can read]",
)
@click.option("--data", type=options.PATH, help="Where the test frames are, if they have moved or DIR is a training.")
@options.plugins
def report(folder: Path, output: Path | None, images: bool | None, data: Path | None, plugins: tuple[str, ...]) -> None:
    """Write an HTML page on what a sweep or a training found."""
    note(f"Wrote {shown(_results(folder).report(output, images=images, data=data, plugins=plugins, on_note=note))}")


@click.command()
@options.folder
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 takes a free one.")
def dashboard(folder: Path, port: int) -> None:
    """Open the sweep in optuna-dashboard, read-only and on loopback."""
    _opened(folder).serve_dashboard(port, lambda url: note(f"Serving {url}  (Ctrl-C stops it)"))
