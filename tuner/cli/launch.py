"""The `launch` commands: what users type on a login node, and what job scripts then run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from tuner.cli import models, options, running
from tuner.cli.printing import command, note, shown
from tuner.errors import InputError

_LAUNCHABLE = {"sweep": running.sweep, "resume": running.resume, "train": models.train}


@click.group()
def launch() -> None:
    """Run on a cluster."""


def _parsed(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The name and the parameters of the command after `--`."""
    if not arguments or arguments[0] not in _LAUNCHABLE:
        raise InputError("Give sweep, resume or train after --, or else --join DIR.")
    name, *rest = arguments
    return name, _LAUNCHABLE[name].make_context(f"tuner {name}", rest).params


@launch.command()
@click.option("--nodes", type=click.IntRange(1), default=1, show_default=True)
@click.option("--gpus-per-node", type=click.IntRange(0), default=1, show_default=True)
@click.option("--time", required=True, help="The job's time limit, such as 12h or 1-00:00:00.")
@click.option("--cpus-per-node", type=click.IntRange(1), help="[default: 4 a GPU]")
@click.option("--mem", "memory", help="Memory for each node, such as 32G.")
@click.option("--partition")
@click.option("--account")
@click.option(
    "--sbatch", multiple=True, metavar="OPTION", help="One more #SBATCH line, such as --qos=long. Repeatable."
)
@click.option(
    "--setup", multiple=True, metavar="COMMAND", help="A shell line to run first, such as 'module load cuda'."
)
@click.option("--requeues", type=click.IntRange(0), default=10, show_default=True, help="The most times to requeue.")
@click.option("--join", "joined", metavar="DIR", type=options.PATH, help="Add this job's GPUs to a running sweep.")
@click.option("--dry-run", is_flag=True, help="Print the job script, and submit nothing.")
@click.argument("arguments", metavar="-- sweep|resume|train ...", nargs=-1, type=click.UNPROCESSED)
def slurm(joined: Path | None, dry_run: bool, arguments: tuple[str, ...], **asked: Any) -> None:
    """Submit a sweep, a resume or a training as a SLURM job that requeues itself until it has finished."""
    from tuner.files import SLURM_FOLDER
    from tuner.runtime import slurm_launch
    from tuner.runtime.slurm_script import Request, job_script

    request = Request(**asked)
    if joined and arguments:
        raise InputError("--join takes no command: the sweep has one already.")
    name, given = ("join", {"folder": joined}) if joined else _parsed(arguments)
    folder = slurm_launch.checked_folder(request, name, given)
    if name == "sweep" and not given["out"]:
        arguments = (*arguments, "--out", str(folder))
    script = job_script(request, folder, arguments or None)
    if dry_run:
        click.echo(script, nl=False)
        return
    job, path = slurm_launch.launch(script, folder, name)
    click.echo(f"Submitted job {job}, from {shown(path)}. Its log is {shown(folder / SLURM_FOLDER / f'{job}.log')}.")
    click.echo(
        f"To end it: scancel {job}" + ("" if name == "train" else f"\nNext: {command('status', folder, '--watch')}")
    )


@launch.command()
@click.option("--address", metavar="HOST:PORT", help="The head to join. Without it, this node is a new head.")
@click.option("--ip", help="This machine's address. [default: on the route to the head; loopback for a head]")
@click.option("--cpus", type=click.IntRange(0), help="[default: all]")
@click.option("--gpus", type=click.IntRange(0), help="[default: all]")
def node(address: str | None, ip: str | None, cpus: int | None, gpus: int | None) -> None:
    """Run one Ray node by hand, with none of Ray's reporting. It needs RAY_AUTH_TOKEN_PATH."""
    from tuner.pipeline import usable_cores
    from tuner.runtime.connection import local_gpus
    from tuner.runtime.node import serve
    from tuner.runtime.slurm_job import READY

    cpus, gpus = usable_cores() if cpus is None else cpus, local_gpus() if gpus is None else gpus
    try:
        serve(ip, address, cpus, gpus, lambda head: click.echo(f"{READY} the cluster at {head}"))
    except Exception:
        click.echo("This node has failed.")
        raise


@launch.command(hidden=True)
@click.option("--gpus", type=int, required=True)
@click.option("--requeues", type=int, required=True)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def job(context: click.Context, gpus: int, requeues: int, arguments: tuple[str, ...]) -> None:
    """What a job script runs."""
    from tuner.runtime.slurm_job import run_job
    from tuner.runtime.slurm_launch import as_restarted

    name, given = _parsed(arguments)
    folder = (given.get("out") or given["folder"]).absolute()
    now = as_restarted(folder, given) if name == "sweep" else None
    context.exit(run_job(folder, now or arguments, needs_ray=name != "train", gpus=gpus, requeues=requeues, say=note))


@launch.command(hidden=True)
@click.option("--gpus", type=int, required=True)
@options.folder
def join(gpus: int, folder: Path) -> None:
    """What the script of a `--join` job runs."""
    from tuner.runtime import slurm_job

    slurm_job.join(folder, gpus, note)
