"""The pool of workers that all studies share: which are warm, which are busy, and which gets the next task."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from tuner.search.events import Died, Failed, Trained
from tuner.search.jobs import Train
from tuner.sweep.driver import FAILURES_TO_HALT, Driver, Task
from tuner.system.errors import RunError
from tuner.workers.capacity import Capacity
from tuner.workers.messages import Began, Fatal, Message, Note, Ready

_FAILED_STARTS = 3
_CAPACITY_SECONDS = 2.0
_START_SECONDS = 120.0

log = logging.getLogger("tuner")


@dataclass
class Slot:
    """A place for one worker. It gets tasks only once a worker has started there, so no task waits for a node."""

    number: int
    worker: Ready | None = None
    occupied: bool = False
    task: Task | None = None
    began: bool = False
    failed_starts: int = 0
    failed_trials: set[tuple[str, int]] = field(default_factory=set)
    """Since its last epoch."""

    @property
    def device(self) -> tuple[str, str | None] | None:
        """The node and the GPU of its worker."""
        return (self.worker.node, self.worker.gpu) if self.worker else None


class Pool:
    """Gives the driver's tasks to warm workers, and their messages to the driver."""

    def __init__(
        self,
        driver: Driver,
        capacity: Callable[[], Capacity],
        check_stop: Callable[[], None],
        tell: Callable[[str], None],
    ) -> None:
        self._check_stop, self._tell = check_stop, cache(tell)
        self._driver, self._measure = driver, capacity
        self._capacity, self._measured = capacity(), time.monotonic()
        self._began = self._measured
        self.slots: list[Slot] = []

    def fill(self) -> list[Slot]:
        """The slots that have just been given something to do: a task, or else the start of their worker."""
        if time.monotonic() > self._measured + _CAPACITY_SECONDS:
            self._capacity, self._measured = self._measure(), time.monotonic()
        self.slots += map(Slot, range(len(self.slots), self._capacity.slots))
        warm = [slot for slot in self.slots if slot.worker and not slot.occupied]
        cold = [slot for slot in self.slots if not slot.worker and not slot.occupied]
        filled = cold[: max(0, self._capacity.slots - (len(self.slots) - len(cold)))]

        load = Counter(slot.device for slot in self.slots if slot.task)
        if (idle := min(self._usable(warm, load), self._capacity.workers - load.total())) > 0:
            for task in self._driver.take(idle):
                slot = min(warm, key=lambda slot: load[slot.device])
                warm.remove(slot)
                load[slot.device] += 1
                slot.task, slot.began = task, False
                filled.append(slot)
        for slot in filled:
            slot.occupied = True
        return filled

    def _usable(self, warm: list[Slot], load: Counter[Any]) -> int:
        """No GPU is shared while another's first worker is starting, unless that GPU turns out to be taken."""
        started = {slot.device for slot in self.slots if slot.worker}
        if len(started) < self._capacity.gpus and time.monotonic() < self._began + _START_SECONDS:
            return len({slot.device for slot in warm if not load[slot.device]})
        return len(warm)

    def report(self, slot: Slot, report: Message) -> None:
        """Deal with a message from a slot's worker."""
        match report:
            case Ready():
                slot.worker, slot.failed_starts = report, 0
                log.info("worker %d started: %s", slot.number, report)
            case Began():
                slot.began = True
                log.info("worker %d has begun %s", slot.number, self._doing(slot))
            case Note():
                log.warning("worker %d: %s", slot.number, report.text)
                if report.for_user:
                    self._tell(report.text)
            case Fatal():
                raise RunError(f"On {slot.worker.node}: {report.message}" if slot.worker else report.message)
            case _:
                assert slot.task is not None
                self._driver.record(slot.task, report)
                self._watch_for_a_broken_worker(slot, report)

    def _watch_for_a_broken_worker(self, slot: Slot, report: Message) -> None:
        """A worker that fails at once is always free, and would use up every trial of the sweep."""
        if isinstance(report, Trained):
            slot.failed_trials.clear()
        elif isinstance(report, Failed) and not report.diverged and slot.task and slot.worker:
            slot.failed_trials.add((slot.task.job.study, report.trial))
            if (count := len(slot.failed_trials)) >= FAILURES_TO_HALT:
                self._driver.halt(f"A worker on {slot.worker.node} failed {count} trials in a row: {report.reason}")

    def vacate(self, slot: Slot, death: str | None = None) -> None:
        """What the slot was doing has ended: in the ordinary way, or by the death of its worker."""
        if death:
            self._check_stop()  # The signal that stops the sweep may have reached the workers too.
            log.warning("worker %d died: %s", slot.number, death)
            slot.failed_starts += slot.worker is None
            if slot.failed_starts >= _FAILED_STARTS:
                raise RunError(f"A worker died {_FAILED_STARTS} times while starting: {death.strip().splitlines()[-1]}")
            if slot.task and slot.began and self._unfinished(slot.task):
                self._driver.record(slot.task, Died(slot.task.job.trial))
            slot.worker = None
        if slot.task:
            self._driver.release(slot.task)
        slot.task, slot.occupied = None, False

    def _unfinished(self, task: Task) -> bool:
        trial = self._driver.trial_of(task)
        return trial.short_of(task.job.until) if isinstance(task.job, Train) else not trial.test

    def activity(self) -> list[dict[str, Any]]:
        """A row for each worker, for `status`."""
        rows = []
        for slot in self.slots:
            if slot.worker or slot.occupied:
                rows.append(
                    {
                        "worker": slot.number,
                        **vars(slot.worker or Ready("", 0, None, False)),
                        "doing": self._doing(slot),
                        "subset": slot.task.job.study if slot.task else None,
                        "trial": slot.task.job.trial if slot.task else None,
                    }
                )
        return rows

    def _doing(self, slot: Slot) -> str:
        if slot.task is None:
            return "idle" if slot.worker else "starting"
        job, trial = slot.task.job, self._driver.trial_of(slot.task)
        step = f"epoch {min(trial.position + 1, job.until)} of {job.until}" if isinstance(job, Train) else "test scores"
        return f"{job.study} trial {trial.number} ({trial.birth.role}): {step}"
