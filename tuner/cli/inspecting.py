"""The commands that read a sweep. They are safe beside a running one."""

import time
from dataclasses import asdict
from pathlib import Path

import click

from tuner.cli import options
from tuner.cli.printing import command, note, print_json, shown, table, write_output
from tuner.errors import InputError


@click.command()
@options.folder
@options.as_json
@click.option("--watch", is_flag=True, help="Keep showing it until the sweep stops.")
def status(folder: Path, as_json: bool, watch: bool) -> None:
    """Show where a sweep stands."""
    from tuner.cli.progress import showing_status, status_text
    from tuner.results.folder import SweepFolder, is_waiting
    from tuner.results.status import read_status

    if watch and is_waiting(folder):
        note("Waiting for the sweep to start…")
        while is_waiting(folder):
            time.sleep(2)
    sweep = SweepFolder.open(folder)
    now = read_status(sweep)
    if watch:
        with showing_status() as show:
            while now.state == "running":
                show(now)
                time.sleep(2)
                now = read_status(sweep)
    if as_json:
        print_json(asdict(now))
        return
    following = "resume" if now.needs_resume else {"finished": "best", "failed": "trials"}.get(now.state)
    click.echo(status_text(now) + (f"\n\nNext: {command(following, folder)}" if following else ""))


@click.command()
@options.folder
@click.option("--subset", type=options.SUBSET, help="Only this study.")
@click.option("--trial", "number", type=int, help="Show this trial's history, epoch by epoch.")
@click.option("--epochs", is_flag=True, help="A row for each epoch, not for each trial.")
@click.option("--finals", is_flag=True, help="Include the finals' reruns on fresh seeds.")
@click.option("--sort", "order", metavar="COLUMN", help="validation_ssim puts the best first. -COLUMN reverses.")
@click.option("--limit", type=click.IntRange(1), help="At most this many rows.")
@click.option(
    "--format", "kind", type=click.Choice(["table", "json", "csv", "parquet"]), help="[default: by -o, or table]"
)
@options.output
def trials(
    folder: Path,
    subset: str | None,
    number: int | None,
    epochs: bool,
    finals: bool,
    order: str | None,
    limit: int | None,
    kind: str | None,
    output: Path | None,
) -> None:
    """List a sweep's trials, or their epochs."""
    from tuner.results import tables
    from tuner.results.folder import SweepFolder

    suffix = output.suffix.lower().lstrip(".") if output else ""
    kind = kind or (suffix if suffix in ("json", "csv", "parquet") else "table")
    if kind == "parquet" and not output:
        raise InputError("Parquet is not text. Give a file with -o.")
    sweep = SweepFolder.open(folder)
    if epochs or number is not None:
        rows = tables.read_epochs(sweep, subset, number, finals=finals)
    else:
        rows = tables.read_trials(sweep, subset, finals=finals)
    rows = (tables.sorted_rows(rows, order) if order else rows)[:limit]
    if kind != "table":
        write_output(tables.serialised(rows, kind), output)
        return
    columns = [name for name in tables.columns_of(rows) if any(row.get(name) is not None for row in rows)]
    cells = ([f"{v:.5f}" if (v := row.get(c)) and c == "validation_ssim" else v for c in columns] for row in rows)
    write_output((table(columns, cells) if rows else "No trials yet.") + "\n", output)


@click.command()
@options.folder
@options.as_json
def best(folder: Path, as_json: bool) -> None:
    """Show each subset's champion, and the verdict on it."""
    from tuner.cli.summary import champions_text
    from tuner.results.champions import absence, read_champions
    from tuner.results.folder import SweepFolder

    sweep = SweepFolder.open(folder)
    champions = read_champions(sweep)
    absent = [absence(sweep, subset) for subset in sweep.space.studies if subset not in champions]
    if as_json:
        print_json({subset: champion.to_json() for subset, champion in champions.items()})
        for text in absent:
            note(text)
    else:
        click.echo("\n".join([champions_text(champions), *absent] if champions else absent))


@click.command()
@options.folder
@click.option("--subset", type=options.SUBSET, required=True)
@options.output
def export(folder: Path, subset: str, output: Path | None) -> None:
    """Write the recipe that trained a champion, seed included."""
    from tuner.results.champions import exported_recipe
    from tuner.results.folder import SweepFolder

    sweep = SweepFolder.open(folder)
    write_output(exported_recipe(sweep, subset), output)
    if output:
        note(f"Next: {command('train', output, '--data', sweep.data, '--subset', subset, '--out', f'models/{subset}')}")


@click.command()
@options.folder
@options.output
@click.option(
    "--images/--no-images",
    default=None,
    help="Embed test frames, or leave out even their names. [default: link to files that only you can read]",
)
def report(folder: Path, output: Path | None, images: bool | None) -> None:
    """Write an HTML page on what the sweep found."""
    from tuner.report.writing import write_report
    from tuner.results.folder import SweepFolder

    sweep = SweepFolder.open(folder)
    write_report(sweep, path := output or Path(shown(sweep.report)), images=images)
    note(f"Wrote {path}")


@click.command()
@options.folder
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 takes a free one.")
def dashboard(folder: Path, port: int) -> None:
    """Open the sweep in optuna-dashboard, read-only and on loopback."""
    from tuner.report.dashboard import serve_dashboard
    from tuner.results.folder import SweepFolder

    serve_dashboard(SweepFolder.open(folder), port, lambda url: note(f"Serving {url}  (Ctrl-C stops it)"))
