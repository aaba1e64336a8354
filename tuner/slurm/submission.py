"""Handing a job script to SLURM."""

import itertools
import os
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.config.plugins import Plugin
from tuner.slurm.script import directives_of
from tuner.sweep import creation
from tuner.sweep.folder import RESERVED
from tuner.system.errors import InputError
from tuner.system.files import SLURM_FOLDER, remove, write_file

_NOT_FOR_THE_JOB = ("RAY_AUTH_", "SLURM_MEM_PER_", "SLURM_CPU_BIND", "SLURM_RESTART_COUNT")
"""sbatch hands on its environment, which may hold another cluster's token, or be that of another job."""


@dataclass(frozen=True)
class Submitted:
    """A job in the queue."""

    job: str
    script: Path
    log: Path


def submit(script: str, folder: Path, plugin_copies: dict[Path, Plugin], *, reserve: bool) -> Submitted:
    """Write and submit a script. `reserve` marks the folder for a new sweep. A refused job leaves nothing behind."""
    if not shutil.which("sbatch"):
        raise InputError("sbatch was not found. Run this on a login node, or add --dry-run to see the script.")
    # SBATCH_PARTITION and its like outrank a script's lines, but not the command line.
    sbatch = ["sbatch", "--parsable", *directives_of(script)]
    is_new = not folder.exists()
    if reserve:
        creation.reserve(folder)
    places = (folder / SLURM_FOLDER / f"job-{number}.sh" for number in itertools.count(1))
    path = next(place for place in places if not place.exists())
    write_file(path, script)
    new_copies = [plugin.copied_to(place).root for place, plugin in plugin_copies.items() if not place.exists()]
    has_gpus = any(word.startswith("--gres=") for word in sbatch)
    unwanted = _NOT_FOR_THE_JOB if has_gpus else (*_NOT_FOR_THE_JOB, "SBATCH_GRES", "SBATCH_GPUS")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    result = subprocess.run([*sbatch, path.absolute()], capture_output=True, text=True, env=environment)
    if result.returncode:
        for written in (path, *new_copies):
            remove(written)
        if is_new:
            (folder / RESERVED).unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()
                folder.rmdir()
        raise InputError(f"SLURM refused the job: {result.stderr.strip()}")
    job = result.stdout.strip().partition(";")[0]
    return Submitted(job, path, path.with_name(f"{job}.log"))
