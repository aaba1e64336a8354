"""What a worker tells the driver, and how one is started."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tuner.search.events import TrialEvent
from tuner.sweep.driver import Task
from tuner.sweep.workers import Setup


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


Message = TrialEvent | Ready | Began | Fatal | Note


class Runner(Protocol):
    """What does the tasks inside a worker's process."""

    uses_gpu: bool

    def run(self, task: Task) -> Generator[Message, None, None]:
        """Do one task, and say what happens."""


RunnerFactory = Callable[[Setup, int], Runner]
"""It takes the number of threads too."""


@dataclass(frozen=True)
class Launch:
    """How to start a worker."""

    setup: Setup
    runner: RunnerFactory
    threads: int
    gpu_share: float
    version: str
    marker: Path
    """A new file in the sweep's folder. A node that sees it shares that folder with the driver, not just its path."""

    @property
    def node_check(self) -> tuple[str, str, str]:
        """The arguments of `node_problem`."""
        return self.version, str(self.setup.a_frame), str(self.marker)
