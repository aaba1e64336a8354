"""The `launch` commands: what users type on a login node, and what job scripts then run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tuner.cli import models, options, running
from tuner.cli.printing import note, print_json
from tuner.system.errors import InputError
from tuner.system.shell import command, shown

if TYPE_CHECKING:
    from tuner.api.requests import Request

_LAUNCHABLE: dict[str, tuple[click.Command, Callable[..., "Request"]]] = {
    "sweep": (running.sweep, running.sweep_request),
    "resume": (running.resume, running.resume_request),
    "train": (models.train, models.train_request),
}


@click.group()
def launch() -> None:
    """Run on a cluster."""


def _request(arguments: Sequence[str]) -> "Request":
    """What the command after `--` asks for."""
    if not arguments or arguments[0] not in _LAUNCHABLE:
        raise InputError("Give sweep, resume or train after --, or else --join DIR.")
    name, *rest = arguments
    parser, request = _LAUNCHABLE[name]
    parameters = parser.make_context(f"tuner {name}", rest).params
    parameters.pop("as_json", None)
    if parameters.pop("dry_run", False):
        raise InputError("A launched command takes no --dry-run. For the script, put --dry-run before --.")
    return request(**parameters)


@launch.command()
@click.option("--nodes", type=click.IntRange(1), default=1, show_default=True)
@click.option("--gpus-per-node", type=click.IntRange(0), default=1, show_default=True)
@click.option("--time", required=True, help="The job's time limit, such as 12h or 1-00:00:00.")
@click.option("--cpus-per-node", type=click.IntRange(1), help="[default: 4 a GPU]")
@click.option("--mem", "memory", help="Memory for each node, such as 32G. [default: 4G a worker, and 4G more]")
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
    from tuner.api.clusters import Allocation, plan_job, plan_join

    if joined and arguments:
        raise InputError("--join takes no command: the sweep has one already.")
    allocation = Allocation(**asked)
    plan = plan_join(allocation, joined) if joined else plan_job(allocation, _request(arguments), arguments)
    if dry_run:
        click.echo(plan.script, nl=False)
        return
    submitted = plan.submit()
    click.echo(f"Submitted job {submitted.job}, from {shown(submitted.script)}. Its log is {shown(submitted.log)}.")
    click.echo(f"To end it: scancel {submitted.job}")
    if arguments[:1] != ("train",):
        click.echo(f"Next: {command('status', plan.folder, '--watch')}")


@launch.command()
@click.option("--address", metavar="HOST:PORT", help="The head to join. Without it, this node is a new head.")
@click.option("--ip", help="This machine's address. [default: on the route to the head; loopback for a head]")
@click.option("--cpus", type=click.IntRange(0), help="[default: all]")
@click.option("--gpus", type=click.IntRange(0), help="[default: all]")
@options.as_json
def node(address: str | None, ip: str | None, cpus: int | None, gpus: int | None, as_json: bool) -> None:
    """Run one Ray node by hand, with none of Ray's reporting. It needs RAY_AUTH_TOKEN_PATH."""
    from tuner.api.clusters import serve_node

    def announce(head: str) -> None:
        if as_json:
            print_json({"joined": True, "head": head})
        else:
            click.echo(f"This node has joined the cluster at {head}")

    try:
        serve_node(ip, address, cpus, gpus, announce)
    except Exception:
        if as_json:
            print_json({"joined": False})
        raise


@launch.command(hidden=True)
@click.option("--gpus", type=int, required=True)
@click.option("--requeues", type=int, required=True)
@click.option("--asked", default="")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def job(context: click.Context, gpus: int, requeues: int, asked: str, arguments: tuple[str, ...]) -> None:
    """What a job script runs."""
    from tuner.api.clusters import run_job

    context.exit(run_job(_request(arguments), arguments, gpus, requeues, asked, note))


@launch.command(hidden=True)
@click.option("--gpus", type=int, required=True)
@options.folder
def join(gpus: int, folder: Path) -> None:
    """What the script of a `--join` job runs."""
    from tuner.api.clusters import join_sweep

    join_sweep(folder, gpus, note)
