"""On the login node: catching mistakes before a job waits in the queue, and preparing its folder."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.config.recipe_file import load_recipe, parse_assignments
from tuner.config.schema import parse_subsets
from tuner.config.space_file import load_space
from tuner.data.dataset import list_pairs
from tuner.errors import InputError
from tuner.files import SLURM_FOLDER, require_unused
from tuner.lease import live_holder
from tuner.model.folder import CARD, HISTORY
from tuner.results import creation
from tuner.results.folder import MANIFEST, RESERVED, SweepFolder
from tuner.results.journal import read_state
from tuner.runtime.capacity import Demand
from tuner.runtime.slurm_script import Request, require_slurm, submit
from tuner.search.events import Limits


def checked_folder(request: Request, name: str, given: Mapping[str, Any]) -> Path:
    """The folder that the job will write to. `given` holds the parameters of the command that is launched."""
    if given.get("address") or given.get("dry_run"):
        raise InputError(
            "A launched command takes neither --address nor --dry-run. For the script, put --dry-run before --."
        )
    if Demand(given.get("workers"), given.get("gpus_per_worker")).gpus_per_worker and not request.gpus_per_node:
        raise InputError("--gpus-per-worker asks for GPUs, but --gpus-per-node is 0.")
    if given.get("data"):
        list_pairs(given["data"])
    settings = parse_assignments(given.get("assignments", ()))
    folder: Path = given.get("out") or given.get("folder")  # type: ignore[assignment]
    if name == "sweep":
        space = load_space(given["space"], settings)
        parse_subsets(given["subsets"])
        creation.limits_for(space, Limits(), Limits(given["trials"], given["budget"]))
        folder = folder or creation.default_folder(space.name)
        creation.require_no_sweep(folder)
    elif name == "train":
        load_recipe(given["recipe"], settings, given["subset"]).longer(given["longer"])
        if request.nodes > 1 or request.gpus_per_node > 1:
            raise InputError("A training uses one GPU, so ask for one node with one GPU.")
        if not any((folder / begun).exists() for begun in (CARD, HISTORY)):
            require_unused(folder, ignoring=[SLURM_FOLDER])
    elif name == "resume":
        sweep = SweepFolder.open(folder)
        if not given["accept_older_journal"]:
            read_state(sweep)
    elif not (folder / SLURM_FOLDER).is_dir():
        raise InputError(f"{folder} holds no sweep that was launched on SLURM, so there is nothing to join.")
    if name != "join" and (holder := live_holder(folder)):
        raise InputError(f"{folder} is in use by process {holder.pid} on {holder.host}. To add GPUs, use --join.")
    return folder


def launch(script: str, folder: Path, name: str) -> tuple[str, Path]:
    require_slurm()
    is_new = not folder.exists()
    if name == "sweep":
        creation.reserve(folder)
    try:
        return submit(script, folder)
    except InputError:
        if is_new:
            (folder / RESERVED).unlink(missing_ok=True)
            with suppress(OSError):
                (folder / SLURM_FOLDER).rmdir()
                folder.rmdir()
        raise


def as_restarted(folder: Path, given: Mapping[str, Any]) -> list[str] | None:
    """The `resume` that stands in for a `sweep` once the job has been requeued."""
    if not int(os.environ.get("SLURM_RESTART_COUNT", "0")) or not (folder / MANIFEST).exists():
        return None
    values = {"--workers": given["workers"], "--gpus-per-worker": given["gpus_per_worker"]}
    values["--time-limit"] = given["time_limit"] and f"{given['time_limit']}s"
    return ["resume", str(folder), *(f"{option}={value}" for option, value in values.items() if value is not None)]
