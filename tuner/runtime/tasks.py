"""What passes between the driver and a worker."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tuner.config.recipe import Recipe
from tuner.epoch import Epoch
from tuner.search.events import TrialEvent
from tuner.search.jobs import Job


@dataclass(frozen=True)
class Setup:
    """What every worker of a sweep needs. Paths are absolute, and the same on every node."""

    data: Path
    """The folder or the manifest."""
    rules: int
    pairs: Path
    checkpoints: Path
    threads: int


@dataclass(frozen=True)
class Task:
    """A job, with all that a worker needs to do it."""

    job: Job
    recipe: Recipe
    last: Epoch | None
    attempt: str


@dataclass(frozen=True)
class Ready:
    """A worker has started, and passed its checks."""

    node: str
    pid: int
    gpu: str | None
    """The GPU that Ray reserved for it."""
    uses_gpu: bool


@dataclass(frozen=True)
class Began:
    """The task has reached a live worker, so a death from now on may be the task's doing."""


@dataclass(frozen=True)
class Fatal:
    """The sweep cannot go on, and no trial is to blame."""

    message: str


@dataclass(frozen=True)
class Note:
    """For the log."""

    text: str
    for_user: bool = False
    """It is shown too, once however many workers say it."""


Report = TrialEvent | Ready | Began | Fatal | Note


class Runner(Protocol):
    uses_gpu: bool

    def run(self, task: Task) -> Generator[Report, None, None]: ...


@dataclass(frozen=True)
class Launch:
    """How to start a worker."""

    setup: Setup
    runner: Callable[[Setup], Runner]
    gpu_share: float
    check: tuple[str, str, str]
    """The arguments of `node_problem`."""
