"""All that a sweep knows of its workers."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tuner.config.plugins import Plugin
from tuner.sweep.driver import Driver
from tuner.sweep.status import Activity


@dataclass(frozen=True)
class Setup:
    """What every worker of a sweep needs. Paths are absolute, and the same on every node."""

    folder: Path
    data: Path
    """The folder or the manifest."""
    a_frame: Path
    """Any file of the data, by which a node shows that it can read them."""
    plugins: tuple[Plugin, ...]
    """With their content, so that every worker runs the same code."""


class Workers(Protocol):
    """Something that does a driver's tasks."""

    def session(self, setup: Setup) -> AbstractContextManager[None]:
        """Entering refuses hardware that is unfit, before anything is written. Leaving ends every worker."""

    def run(self, driver: Driver, tick: Callable[[], bool]) -> None:
        """Do tasks for as long as `tick`, which is called many times a second, returns True."""

    def activity(self) -> Activity:
        """What each worker is doing."""
