"""Launching a request as a SLURM job, and what that job and its nodes then run."""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tuner.api.notes import OnNote
from tuner.api.requests import Request, ResumeRequest, SweepRequest, TrainRequest
from tuner.config.plugins import Plugin
from tuner.slurm import control, head, submission
from tuner.slurm.job import Job, Work
from tuner.slurm.memory import memory_for
from tuner.slurm.script import Allocation, job_script
from tuner.sweep.folder import MANIFEST
from tuner.system.errors import InputError
from tuner.system.files import SLURM_FOLDER
from tuner.system.lease import live_holder
from tuner.system.shell import command

__all__ = ["Allocation", "JobPlan", "join_sweep", "plan_job", "plan_join", "run_job", "serve_node"]


@dataclass(frozen=True)
class JobPlan:
    """A job that has passed its checks."""

    folder: Path
    script: str
    starts_a_sweep: bool = False
    plugin_copies: dict[Path, Plugin] = field(default_factory=dict)

    def submit(self) -> submission.Submitted:
        """Write the script into the folder, and hand it to SLURM."""
        return submission.submit(self.script, self.folder, self.plugin_copies, reserve=self.starts_a_sweep)


def plan_job(allocation: Allocation, request: Request, arguments: Sequence[str]) -> JobPlan:
    """Catch mistakes before a job waits in the queue. `arguments` are the command line that gave the request."""
    if isinstance(request, TrainRequest):
        if allocation.nodes > 1 or allocation.gpus_per_node > 1:
            raise InputError("A training uses one GPU, so ask for one node with one GPU.")
    elif request.options.address:
        raise InputError("A launched command takes no --address, since its job starts a cluster of its own.")
    elif request.options.gpus_per_worker and not allocation.gpus_per_node:
        raise InputError("--gpus-per-worker asks for GPUs, but --gpus-per-node is 0.")
    folder = request.check()
    if holder := live_holder(folder):
        raise InputError(f"{folder} is in use by process {holder.pid} on {holder.host}. To add GPUs, use --join.")
    if isinstance(request, SweepRequest) and not request.out:
        arguments = (*arguments, "--out", str(folder))
    copies = {_place_of_copy(folder, plugin): plugin for plugin in request.plugins.located}
    arguments = [*_without_plugins(arguments), *(f"--plugin={_spec(place, p)}" for place, p in copies.items())]
    allocation = replace(allocation, memory=memory_for(allocation, _workers_a_node(allocation, request)))
    return JobPlan(folder, job_script(allocation, folder, arguments), isinstance(request, SweepRequest), copies)


def _workers_a_node(allocation: Allocation, request: Request | None) -> int:
    if isinstance(request, TrainRequest):
        return 1
    share, most = (request.options.gpus_per_worker, request.options.workers) if request else (None, None)
    if share == 0 or not allocation.gpus_per_node:
        return min(allocation.cpus, most or allocation.cpus)
    return math.ceil(allocation.gpus_per_node / (share or 1))


def _place_of_copy(folder: Path, plugin: Plugin) -> Path:
    return folder.absolute() / SLURM_FOLDER / f"plugin-{plugin.checksum}"


def _spec(copy: Path, plugin: Plugin) -> str:
    """It runs from its copy, whatever happens while the job waits. A package with no `__init__.py` keeps its name."""
    is_found_by_path = "/" not in plugin.entry or f"{plugin.entry.partition('/')[0]}/__init__.py" in plugin.files
    return str(copy / plugin.entry) if is_found_by_path else plugin.name


def _without_plugins(arguments: Sequence[str]) -> list[str]:
    pairs = zip(["", *arguments], arguments)
    return [word for before, word in pairs if "--plugin" not in (before, word.partition("=")[0])]


def plan_join(allocation: Allocation, folder: Path) -> JobPlan:
    """A job that lends its nodes to a running sweep."""
    if not (folder / SLURM_FOLDER).is_dir():
        raise InputError(f"{folder} holds no sweep that was launched on SLURM, so there is nothing to join.")
    allocation = replace(allocation, memory=memory_for(allocation, _workers_a_node(allocation, None)))
    return JobPlan(folder, job_script(allocation, folder, None))


def run_job(request: Request, arguments: Sequence[str], gpus: int, requeues: int, asked: str, on_note: OnNote) -> int:
    """Inside a job that was launched with the options `asked`: run the request's command. Returns the exit code."""
    folder = request.folder if isinstance(request, ResumeRequest) else request.out
    assert folder is not None

    def to_go_on() -> Sequence[str]:
        if not (isinstance(request, SweepRequest) and (folder / MANIFEST).exists()):
            return arguments
        plugins = [f"--plugin={plugin.name}" for plugin in request.plugins.located]
        return ["resume", str(folder), *request.options.for_resume(), *plugins]

    def again() -> str:
        return command("launch", "slurm", *shlex.split(asked), "--", *to_go_on())

    needs_ray = not isinstance(request, TrainRequest)
    if gpus and not needs_ray:
        from tuner.model.gpus import require_reserved_gpu

        require_reserved_gpu()
    now = to_go_on() if control.restarts() else arguments
    return Job(Work(folder.absolute(), now, needs_ray, gpus, requeues, again), on_note).run()


def join_sweep(folder: Path, gpus: int, on_note: OnNote) -> None:
    """Inside a job: lend its nodes to the sweep until that stops."""
    head.join(folder, gpus, on_note)


def serve_node(
    ip: str | None, head: str | None, cpus: int | None, gpus: int | None, on_ready: Callable[[str], None]
) -> None:
    """Run one Ray node, with all of this machine by default. `on_ready` gets the head's address."""
    from tuner.workers.connection import cpu_workers, local_gpus
    from tuner.workers.node import serve

    serve(ip, head, cpu_workers() if cpus is None else cpus, local_gpus() if gpus is None else gpus, on_ready)
