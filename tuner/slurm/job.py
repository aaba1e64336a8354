"""Inside a SLURM job: bring up Ray on its nodes, run the command, and requeue when there is work left."""

import itertools
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tuner.system.errors import RunError
from tuner.system.files import SLURM_FOLDER, atomic_path, write_file
from tuner.system.lease import Lease
from tuner.system.stopping import WORK_LEFT, Stopped
from tuner.workers.node import head_answers, running_node

_TUNER = [sys.executable, "-P", "-m", "tuner"]
_JOIN_PATIENCE = 120

Say = Callable[[str], None]


def _scontrol(*arguments: str) -> dict[str, str]:
    output = subprocess.run(["scontrol", *arguments], capture_output=True, text=True).stdout
    return dict(reversed(re.findall(r"(\w+)=(\S*)", output)))


def run_job(folder: Path, arguments: Sequence[str], *, needs_ray: bool, gpus: int, requeues: int, say: Say) -> int:
    """Return the job's exit code."""
    job, restarts = os.environ["SLURM_JOB_ID"], int(os.environ.get("SLURM_RESTART_COUNT", "0"))
    if restarts > requeues:
        say(f"This job has been requeued more than {requeues} times, so it ends here.")
        return WORK_LEFT
    received: list[int] = []
    command: subprocess.Popen[bytes] | None = None

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        if command is None:
            raise Stopped(signal.Signals(number).name)
        command.send_signal(number)

    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, pass_on)
    try:
        with ExitStack() as stack:
            address = (
                ["--address", stack.enter_context(_cluster(folder / SLURM_FOLDER, gpus, say))] if needs_ray else []
            )
            command = subprocess.Popen([*_TUNER, *arguments, *address])
            code = command.wait()
    except Stopped:
        code = WORK_LEFT
    if code == 0 or not received:
        return code

    # After scancel, and when SLURM requeues a preempted job itself, the job is no longer running.
    now = _scontrol("show", "job", job)
    is_preempted = now.get("PreemptTime", "None") != "None"
    if now.get("JobState") == "RUNNING" and (signal.SIGUSR1 in received or is_preempted):
        if restarts < requeues:
            say(f"Requeueing, {restarts + 1} of at most {requeues} times.")
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            subprocess.run(["scontrol", "requeue", job], check=False)
        else:
            say(f"There is work left, but this job has used its {requeues} requeues. Launch it again to go on.")
    return WORK_LEFT


def join(folder: Path, gpus: int, say: Say) -> None:
    """Lend this job's nodes to the sweep in `folder` until its head has gone."""
    head, deadline = folder / SLURM_FOLDER / "head", time.monotonic() + _JOIN_PATIENCE
    while not (head.exists() and head_answers(address := head.read_text())):
        if time.monotonic() > deadline:
            say("The sweep is not running, so there is nothing to join.")
            return
        time.sleep(2)
    _use_token(folder / SLURM_FOLDER / "token")
    with _nodes(address, gpus, say) as nodes:
        nodes.wait()


def _use_token(path: Path) -> None:
    os.environ.pop("RAY_AUTH_TOKEN", None)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=str(path))


@contextmanager
def _cluster(place: Path, gpus: int, say: Say) -> Iterator[str]:
    """A head with no workers of its own beside this script, and one node on each of the job's machines."""
    place.mkdir(exist_ok=True)
    with Lease(place):  # A second job for this sweep must not replace the first one's token.
        try:
            with atomic_path(place / "token") as scratch:
                scratch.touch(0o600)
                scratch.write_text(secrets.token_hex(32))
            _use_token(place / "token")
            with running_node(_head_ip(), None, 0, 0) as head, _nodes(head.gcs_address, gpus, say):
                write_file(place / "head", head.gcs_address)
                yield head.gcs_address
        finally:
            for name in ("head", "token"):
                (place / name).unlink(missing_ok=True)


def _head_ip() -> str:
    name = os.environ.get("TUNER_HEAD_IP") or _scontrol("show", "node", os.environ["SLURMD_NODENAME"])["NodeAddr"]
    return socket.gethostbyname(name)


@contextmanager
def _nodes(head: str, gpus: int, say: Say) -> Iterator[subprocess.Popen[str]]:
    count, cpus = int(os.environ["SLURM_JOB_NUM_NODES"]), os.environ.get("SLURM_CPUS_PER_TASK", "1")
    step = [
        "srun",
        f"--ntasks={count}",
        f"--cpus-per-task={cpus}",
        "--no-kill",
        "--kill-on-bad-exit=0",
        "--wait=0",
        "--export=ALL",
    ]
    node = [*_TUNER, "launch", "node", "--json", "--address", head, "--cpus", cpus, "--gpus", str(gpus)]
    with subprocess.Popen([*step, *node], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as nodes:
        try:
            assert nodes.stdout is not None
            records = (json.loads(line) for line in nodes.stdout if line.startswith('{"joined"'))
            if (joined := sum(record["joined"] for record in itertools.islice(records, count))) < count:
                raise RunError(f"Only {joined} of {count} nodes could join the Ray head at {head}.")
            say(f"{count} node(s) have joined the Ray head at {head}.")
            yield nodes
        finally:
            # srun would kill its tasks outright. Signalled through SLURM, each node clears up after itself.
            subprocess.run(["scancel", "--signal=TERM", os.environ["SLURM_JOB_ID"]], capture_output=True, check=False)
            try:
                nodes.wait(10)
            except subprocess.TimeoutExpired:
                nodes.terminate()
