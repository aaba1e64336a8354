"""A job's steps: Ray's nodes, or one that only waits. In a preemption's grace time, SLURM signals nothing but steps."""

import itertools
import json
import os
import subprocess
import sys
from collections.abc import Callable

from tuner.slurm import control
from tuner.system.errors import RunError
from tuner.workers.connection import cpu_workers

TUNER = [sys.executable, "-P", "-m", "tuner"]
_SECONDS_TO_CLEAR_UP = 10

Step = subprocess.Popen[str]


def start_nodes(head: str, gpus: int, say: Callable[[str], None]) -> Step:
    """One Ray node on each of the job's machines. If one of them ends, the whole step soon does."""
    count, cpus = int(os.environ["SLURM_JOB_NUM_NODES"]), os.environ.get("SLURM_CPUS_PER_TASK", "1")
    node = [*TUNER, "launch", "node", "--json", "--address", head, "--gpus", str(gpus)]
    node += ["--cpus", cpus if gpus else str(min(int(cpus), cpu_workers()))]
    step = _srun(f"--ntasks={count}", f"--cpus-per-task={cpus}", "--no-kill", "--kill-on-bad-exit=0", "--wait=5", *node)
    try:
        assert step.stdout is not None
        records = (json.loads(line) for line in step.stdout if line.startswith('{"joined"'))
        if (joined := sum(record["joined"] for record in itertools.islice(records, count))) < count:
            raise RunError(f"Only {joined} of {count} nodes could join the Ray head at {head}.")
    except BaseException:
        end(step)
        raise
    say(f"{count} node(s) have joined the Ray head at {head}.")
    return step


def start_lookout() -> Step:
    """A step that does nothing, and whose end tells a job without nodes that it has been preempted."""
    return _srun("--ntasks=1", "--quiet", "sleep", "infinity")


def end(step: Step) -> None:
    """srun would kill its tasks outright. Signalled through SLURM, each node clears up after itself."""
    control.signal_steps()
    with step:
        try:
            step.wait(_SECONDS_TO_CLEAR_UP)
        except subprocess.TimeoutExpired:
            step.terminate()


def _srun(*arguments: str) -> Step:
    # With --overlap, a step does not wait for the resources of one that died.
    command = ["srun", "--export=ALL", "--overlap", "--immediate=30", *arguments]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
