"""The head of a job's Ray cluster, and the files by which other jobs find it."""

import os
import secrets
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tuner.slurm import control, steps
from tuner.system.files import SLURM_FOLDER, atomic_path, write_file
from tuner.system.lease import Lease
from tuner.workers.node import head_answers, running_node

_JOIN_PATIENCE = 120


@contextmanager
def running_head(folder: Path) -> Iterator[str]:
    """A head with no workers of its own, beside the job's script. It yields its address."""
    (place := folder / SLURM_FOLDER).mkdir(exist_ok=True)
    with Lease(place):  # A second job for this sweep must not replace the first one's token.
        try:
            with atomic_path(place / "token") as scratch:
                scratch.touch(0o600)
                scratch.write_text(secrets.token_hex(32))
            _use_token(place / "token")
            with ExitStack() as stack:
                with _children_ignoring_sigterm():
                    head = stack.enter_context(running_node(_own_ip(), None, 0, 0))
                write_file(place / "head", head.gcs_address)
                yield head.gcs_address
        finally:
            for name in ("head", "token"):
                (place / name).unlink(missing_ok=True)


@contextmanager
def _children_ignoring_sigterm() -> Iterator[None]:
    """SLURM sends SIGTERM to all of a job's processes. The head must outlast it, or the driver hangs until killed."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def join(folder: Path, gpus: int, say: Callable[[str], None]) -> None:
    """Lend this job's nodes to the sweep in `folder`, until its head has gone or they have."""
    head, deadline = folder / SLURM_FOLDER / "head", time.monotonic() + _JOIN_PATIENCE
    while not (head.exists() and head_answers(address := head.read_text())):
        if time.monotonic() > deadline:
            say("The sweep is not running, so there is nothing to join.")
            return
        time.sleep(2)
    _use_token(folder / SLURM_FOLDER / "token")
    nodes = steps.start_nodes(address, gpus, say)
    try:
        nodes.wait()
    finally:
        steps.end(nodes)


def _use_token(path: Path) -> None:
    os.environ.pop("RAY_AUTH_TOKEN", None)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=str(path))


def _own_ip() -> str:
    name = os.environ.get("TUNER_HEAD_IP")
    return socket.gethostbyname(name or control.shown_by_scontrol("node", os.environ["SLURMD_NODENAME"])["NodeAddr"])
