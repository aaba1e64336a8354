"""Writing a SLURM job script, and submitting it."""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tuner.config.duration import parse_duration
from tuner.errors import InputError
from tuner.files import SLURM_FOLDER, write_file

_WARNING_SECONDS = 120


@dataclass(frozen=True)
class Request:
    """What to ask SLURM for."""

    nodes: int
    gpus_per_node: int
    time: str
    cpus_per_node: int | None = None
    memory: str | None = None
    partition: str | None = None
    account: str | None = None
    sbatch: Sequence[str] = ()
    setup: Sequence[str] = ()
    requeues: int = 10

    @property
    def minutes(self) -> int:
        """`time` is in one of SLURM's forms, or in ours."""
        if not (match := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", self.time)):
            try:
                return math.ceil(parse_duration(self.time) / 60)
            except ValueError:
                raise InputError(f"--time should be like 12h, 90m or 1-12:00:00, but it is {self.time!r}.") from None
        parts = [int(part) for part in match[2].split(":")]
        units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
        return math.ceil(int(match[1] or 0) * 1440 + sum(part * unit for part, unit in zip(parts, units)) / 60)


def job_script(request: Request, folder: Path, arguments: Sequence[str] | None) -> str:
    """A script that runs `tuner ARGUMENTS`, or that joins the sweep in `folder` if there are none."""
    if request.minutes < 2:
        raise InputError(f"--time should be at least 2 minutes, but it is {request.time}.")
    folder, gpus = folder.absolute(), request.gpus_per_node
    directives = {
        "job-name": "tuner-" + re.sub(r"[^\w.-]", "_", folder.name, flags=re.ASCII),
        "nodes": request.nodes,
        "ntasks-per-node": 1,
        "gres": f"gpu:{gpus}" if gpus else None,
        "cpus-per-task": request.cpus_per_node or 4 * max(1, gpus),
        "mem": request.memory,
        "time": f"{request.minutes // 60}:{request.minutes % 60:02}:00",
        "partition": request.partition,
        "account": request.account,
        "output": f"{str(folder).replace('%', '%%')}/{SLURM_FOLDER}/%j.log",
        "open-mode": "append",
        "signal": f"B:USR1@{min(_WARNING_SECONDS, 15 * request.minutes)}" if arguments else None,
    }
    lines = [f"--{name}={_quoted(str(value))}" for name, value in directives.items() if value is not None]
    lines += ["--requeue", *(line.removeprefix("#SBATCH").strip() for line in request.sbatch)]
    for line in lines:
        if not line.startswith("-") or not line.isprintable():
            raise InputError(
                f"An #SBATCH line must be one option on one line, such as --qos=long, but one is {line!r}."
            )
    program = [sys.executable, "-P", "-m", "tuner", "launch"]
    if arguments:
        purpose = "Runs the command, and requeues this job if it is warned of its time limit or is preempted."
        command = [*program, "job", "--gpus", str(gpus), "--requeues", str(request.requeues), "--", *arguments]
    else:
        purpose = "Lends this job's nodes to the sweep, for as long as its driver runs."
        command = [*program, "join", "--gpus", str(gpus), str(folder)]
    template = jinja2.Environment(loader=jinja2.PackageLoader("tuner.runtime"), trim_blocks=True).get_template("job.sh")
    directory = shlex.quote(str(Path.cwd()))
    return (
        template.render(
            directives=lines, setup=request.setup, directory=directory, purpose=purpose, command=shlex.join(command)
        )
        + "\n"
    )


def _quoted(value: str) -> str:
    """For sbatch's own parser. The shell takes these lines for comments."""
    return value if re.fullmatch(r"[\w%@:,./+-]+", value) else '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def require_slurm() -> None:
    if not shutil.which("sbatch"):
        raise InputError("sbatch was not found. Run this on a login node, or add --dry-run to see the script.")


def submit(script: str, folder: Path) -> tuple[str, Path]:
    """Return the job's id and the script's path."""
    path = next(p for n in range(1, sys.maxsize) if not (p := folder / SLURM_FOLDER / f"job-{n}.sh").exists())
    write_file(path, script)
    # sbatch hands its environment to the job, whose own token must be the only one.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH_")}
    result = subprocess.run(
        ["sbatch", "--parsable", str(path.absolute())], capture_output=True, text=True, env=environment
    )
    if result.returncode:
        path.unlink()
        raise InputError(f"SLURM refused the job: {result.stderr.strip()}")
    return result.stdout.strip().partition(";")[0], path
