"""Doing a task: training some epochs, or scoring a model. Failures become reports, so the worker stays warm."""

import os
import time
import traceback
from collections import deque
from collections.abc import Generator, Iterator
from functools import partial

import torch

from tuner.config.plugins import Plugins
from tuner.inference.evaluation import score_within_memory
from tuner.inference.model import Model
from tuner.model.hardware import Hardware
from tuner.search.events import Failed, Lost, Scored, Trained, Worked
from tuner.search.jobs import Score, Train
from tuner.sweep.driver import Task
from tuner.sweep.folder import SweepFolder
from tuner.sweep.workers import Setup
from tuner.system.errors import DamagedError, DivergedError, InputError, RunError, described
from tuner.system.files import read_sealed
from tuner.training.checkpoint import saved_epochs
from tuner.training.loop import Trainer
from tuner.workers.messages import Fatal, Message, Note


class Worker:
    """Keeps the data and the networks loaded, from task to task."""

    def __init__(self, setup: Setup, threads: int) -> None:
        folder = SweepFolder.open(setup.folder)
        self._checkpoints = folder.checkpoints
        self._dataset = folder.read_record().opened(setup.data, folder.manifest.data.rules)
        self._notes: deque[str] = deque()
        self._plugins = Plugins(setup.plugins)
        self._plugins.sources(folder.manifest.plugins)  # A node that cannot import them should fail now.
        self._trainer = Trainer(
            self._dataset,
            Hardware.detect(threads),
            on_note=self._notes.append,
            plugins=self._plugins,
            start_copies=folder.starts,
        )
        self.uses_gpu = self._trainer.hardware.is_gpu

    def run(self, task: Task) -> Generator[Message, None, None]:
        """Do one task, and say what happens."""
        for report in self._attempt(task):
            while self._notes:
                yield Note(self._notes.popleft(), for_user=True)
            yield report

    def _attempt(self, task: Task) -> Iterator[Message]:
        job, since = task.job, time.perf_counter()
        try:
            for report in self._train(task, job) if isinstance(job, Train) else self._score(task, job):
                since = time.perf_counter()
                yield report
        except DamagedError as error:
            yield Note(f"{error} It will be recomputed.")
            yield Lost(job.trial)
        except OSError as error:
            yield Fatal(described(error))
        except (RunError, InputError) as error:
            yield Failed(job.trial, str(error), isinstance(error, DivergedError), time.perf_counter() - since)
        except Exception as error:
            yield Note(traceback.format_exc())
            if isinstance(error, torch.AcceleratorError):  # The CUDA context is beyond repair.
                os._exit(1)
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            yield Failed(job.trial, reason, seconds=time.perf_counter() - since)

    def _train(self, task: Task, job: Train) -> Iterator[Message]:
        prefix, known = f"{job.study}-trial{job.trial}-{task.attempt}", None
        for epoch in saved_epochs(
            self._trainer,
            task.recipe,
            job.study,
            after=task.last,
            until=job.until,
            folder=self._checkpoints,
            prefix=prefix,
        ):
            if (hardware := self._trainer.engine(task.recipe).hardware.describe()) != known:
                yield Worked(job.trial, known := hardware)
            yield Trained(job.trial, epoch)

    def _score(self, task: Task, job: Score) -> Iterator[Message]:
        assert task.last is not None
        start, weights = time.perf_counter(), read_sealed(self._checkpoints / task.last.weights)
        model = partial(Model, task.recipe, weights, plugins=self._plugins)
        scores = score_within_memory(model, self._trainer.hardware, self._dataset, job.study, in_full=job.as_champion)
        yield Scored(job.trial, scores, job.as_champion, time.perf_counter() - start)
