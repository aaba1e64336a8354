"""Writing a SLURM job script."""

import math
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tuner.config.duration import parse_duration
from tuner.system.errors import InputError
from tuner.system.files import SLURM_FOLDER

_WARNING_SECONDS = 120


@dataclass(frozen=True)
class Allocation:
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
    def cpus(self) -> int:
        """On each node."""
        return self.cpus_per_node or 4 * max(1, self.gpus_per_node)

    def options(self) -> list[str]:
        """The options of `launch slurm` that ask for the same."""
        given = {"nodes": self.nodes, "gpus-per-node": self.gpus_per_node, "time": self.time, "mem": self.memory}
        given |= {"cpus-per-node": self.cpus_per_node, "partition": self.partition, "account": self.account}
        words = [f"--{name}={value}" for name, value in given.items() if value is not None]
        return [*words, *(f"--sbatch={line}" for line in self.sbatch), *(f"--setup={line}" for line in self.setup)]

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


def job_script(allocation: Allocation, folder: Path, arguments: Sequence[str] | None) -> str:
    """A script that runs `tuner ARGUMENTS`, or that joins the sweep in `folder` if there are none."""
    if allocation.minutes < 2:
        raise InputError(f"--time should be at least 2 minutes, but it is {allocation.time}.")
    folder, gpus = folder.absolute(), allocation.gpus_per_node
    directives = {
        "job-name": "tuner-" + re.sub(r"[^\w.-]", "_", folder.name, flags=re.ASCII),
        "nodes": allocation.nodes,
        "ntasks-per-node": 1,
        "gres": f"gpu:{gpus}" if gpus else None,
        "cpus-per-task": allocation.cpus,
        "mem": allocation.memory,
        "time": f"{allocation.minutes // 60}:{allocation.minutes % 60:02}:00",
        "partition": allocation.partition,
        "account": allocation.account,
        "output": f"{str(folder).replace('%', '%%')}/{SLURM_FOLDER}/%j.log",
        "open-mode": "append",
        "signal": f"B:USR1@{min(_WARNING_SECONDS, 15 * allocation.minutes)}" if arguments else None,
    }
    lines = [f"--{name}={_quoted(str(value))}" for name, value in directives.items() if value is not None]
    lines += ["--requeue", *(line.removeprefix("#SBATCH").strip() for line in allocation.sbatch)]
    for line in lines:
        if not line.startswith("-") or not line.isprintable():
            raise InputError(
                f"An #SBATCH line must be one option on one line, such as --qos=long, but one is {line!r}."
            )
    program = [sys.executable, "-P", "-m", "tuner", "launch"]
    if arguments:
        purpose = "Runs the command, and requeues this job if it is warned of its time limit or is preempted."
        command = [*program, "job", "--gpus", str(gpus), "--requeues", str(allocation.requeues)]
        command += [f"--asked={shlex.join(allocation.options())}", "--", *arguments]
    else:
        purpose = "Lends this job's nodes to the sweep, for as long as its driver runs."
        command = [*program, "join", "--gpus", str(gpus), str(folder)]
    template = jinja2.Environment(loader=jinja2.PackageLoader("tuner.slurm"), trim_blocks=True).get_template("job.sh")
    directory = shlex.quote(str(Path.cwd()))
    return (
        template.render(
            directives=lines, setup=allocation.setup, directory=directory, purpose=purpose, command=shlex.join(command)
        )
        + "\n"
    )


def directives_of(script: str) -> list[str]:
    """The script's #SBATCH lines, as arguments of sbatch."""
    lines = [line.removeprefix("#SBATCH ") for line in script.partition("\n\n")[0].splitlines()[2:]]
    try:
        return [word for line in lines for word in shlex.split(line)]
    except ValueError:
        raise InputError("An --sbatch option has a quote that is not closed.") from None


def _quoted(value: str) -> str:
    """For sbatch's own parser. The shell takes these lines for comments."""
    return value if re.fullmatch(r"[\w%@:,./+-]+", value) else '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
