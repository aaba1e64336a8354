"""The driver's bookkeeping: jobs go out as tasks, and reports come back into the ledger. Ray is not its concern."""

import logging
import re
import secrets
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from tuner.config.recipe import Recipe
from tuner.search import finals
from tuner.search.events import Failed, Halted, Lost, Retried, Trained, TrialEvent
from tuner.search.jobs import Job, Score
from tuner.search.ledger import Ledger
from tuner.search.policy import is_done
from tuner.search.state import MAX_RETRIES, Trial
from tuner.sweep.folder import SweepFolder
from tuner.sweep.promotion import promote
from tuner.sweep.retention import Retention
from tuner.system.errors import DamagedError, RunError, counted
from tuner.system.files import remove_partial_files
from tuner.training import tensorboard
from tuner.training.epoch import Epoch

FAILURES_TO_HALT = 5
_TIDY_SECONDS = 3.0

log = logging.getLogger("tuner")


@dataclass(frozen=True)
class Task:
    """A job, with all that a worker needs to do it."""

    job: Job
    recipe: Recipe
    last: Epoch | None
    attempt: str
    """Keeps its files apart from those of a worker that was given up for dead."""


class Driver:
    """Hands out tasks, records what comes back, and keeps the champions and checkpoints in step."""

    def __init__(self, folder: SweepFolder, ledger: Ledger) -> None:
        self.state = ledger.state
        self._folder, self._ledger, self._record = folder, ledger, folder.read_record()
        self._failures: dict[str, list[Trial]] = defaultdict(list)
        self._promoted: dict[str, object] = {}
        self._event_logs: dict[Trial, tensorboard.EventLog] = {}
        self._worth_asking = True
        self._next_tidy = 0.0
        self.clean_up()

    def is_done(self) -> bool:
        """Whether the sweep is done. Finding a champion's weights lost, while promoting it, brings it back to life."""
        if is_done(self.state):
            self.tidy()
        return is_done(self.state)

    def take(self, workers: int) -> list[Task]:
        """Tasks for up to `workers` idle workers. Asking again when nothing has happened costs nothing."""
        jobs = self._ledger.take(workers) if self._worth_asking else []
        self._worth_asking = len(jobs) == workers
        tasks = []
        for job in jobs:
            trial = self._ledger.trial_of(job)
            last = trial.history[-1] if trial.history else None
            tasks.append(Task(job, self._folder.recipe(job.study, trial.params), last, secrets.token_hex(3)))
        return tasks

    def trial_of(self, task: Task) -> Trial:
        """The trial that a task works on."""
        return self._ledger.trial_of(task.job)

    def record(self, task: Task, event: TrialEvent) -> None:
        """Record what a worker reports. A failure that is not the recipe's own is first tried again."""
        if isinstance(event, Failed) and not event.diverged:
            if self.trial_of(task).retries < MAX_RETRIES:
                log.warning("%s trial %d is tried again after: %s", task.job.study, event.trial, event.reason)
                event = Retried(event.trial, event.reason, event.seconds)
            elif isinstance(task.job, Score):  # The champion was chosen on validation, and this must not unseat it.
                self.halt(f"Scoring keeps failing: {event.reason}")
        self._ledger.record(task.job.study, event)
        self._worth_asking = True
        if isinstance(event, Trained):
            self._retention.note(event.epoch)
            self._log_events(task, event.epoch)
        elif (trial := self.trial_of(task)).failure:
            log.warning("%s trial %d failed: %s", task.job.study, trial.number, trial.failure.reason)
            self._halt_if_hopeless(trial, trial.failure.reason)

    def release(self, task: Task) -> None:
        """The task has ended, in whatever way."""
        self._ledger.release(task.job)
        self._close_event_log(self.trial_of(task))
        self._worth_asking = True

    def halt(self, reason: str) -> None:
        """Record why the sweep cannot go on, and raise that."""
        self._ledger.record_for_sweep(Halted(reason))
        raise RunError(reason)

    def tick(self) -> None:
        """Tidy now and then, in a small share of the time."""
        if (start := time.monotonic()) >= self._next_tidy:
            self.tidy()
            self._next_tidy = start + max(_TIDY_SECONDS, 30 * (time.monotonic() - start))

    def tidy(self) -> None:
        """Bring the champions up to date, and delete the checkpoints that are no longer wanted."""
        for study in self.state.studies.values():
            trial = finals.champion(self.state, study)
            standing = trial and (trial.number, trial.best, trial.complete, finals.is_finished(self.state, study))
            if self._promoted.get(study.name, ()) != standing:
                try:
                    promote(self._folder, self._record, self.state, study)
                except DamagedError as error:
                    log.warning("%s", error)
                    if trial and trial.complete and not trial.running:
                        self._ledger.record(study.name, Lost(trial.number))
                        self._worth_asking = True
                self._promoted[study.name] = standing if trial and trial.best else ()
        self._retention.prune()

    def clean_up(self) -> None:
        """With no worker alive, also remove the files that the journal never came to name."""
        for trial in list(self._event_logs):
            self._close_event_log(trial)
        champions = [self._folder.champion(name) for name in self.state.studies]
        for folder in (champions[0].parent, *champions):
            remove_partial_files(folder)
        self._retention = Retention(self._folder.checkpoints, self._folder.space.checkpoint_cap_gb * 1e9, self.state)
        self.tidy()

    def _log_events(self, task: Task, epoch: Epoch) -> None:
        trial = self.trial_of(task)
        if trial not in self._event_logs:
            run = self._folder.path / tensorboard.FOLDER / task.job.study / f"trial-{trial.number}-{trial.birth.role}"
            self._event_logs[trial] = tensorboard.EventLog(run)
        for each in trial.history if trial.epochs == 1 else [epoch]:  # A fork's curve begins with what it inherited.
            self._event_logs[trial].write(each)

    def _close_event_log(self, trial: Trial) -> None:
        with suppress(KeyError, OSError):
            self._event_logs.pop(trial).close()

    def _halt_if_hopeless(self, trial: Trial, reason: str) -> None:
        """Stop when several trials have failed alike, at a point that no other trial has got past."""
        alike = self._failures[re.sub(r"\d+", "", reason)]
        alike.append(trial)
        furthest = max(failed.position for failed in alike)
        others = (other for study in self.state.studies.values() for other in study.trials if not other.failure)
        if len(alike) >= FAILURES_TO_HALT and not any(other.position > furthest or other.complete for other in others):
            self.halt(f"{counted(len(alike), 'trial')} failed for one reason: {reason}")
