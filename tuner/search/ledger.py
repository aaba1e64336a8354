"""The state of a sweep, kept in an Optuna storage: recorded first, then applied.

Each trial is an Optuna trial, created in one journal line. Each event is one more line, as an attribute of
its study. Intermediate values and final states are copies for Optuna's own tools, and are never read back.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Any, get_args

from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import TrialState, create_trial

from tuner.epoch import Epoch
from tuner.search.dimensions import contains
from tuner.search.events import Birth, Closed, Event, Limits, Promoted, Trained, TrialEvent
from tuner.search.jobs import Close, Job, Train
from tuner.search.policy import next_jobs
from tuner.search.problem import Problem
from tuner.search.state import State, Study, Trial

_EVENTS = {kind.__name__: kind for kind in get_args(Event)}
_NESTED = {"epoch": Epoch, "limits": Limits}


def _decode(record: Mapping[str, Any]) -> Event:
    fields = {key: _NESTED[key](**value) if key in _NESTED else value for key, value in record.items()}
    event: Event = _EVENTS[fields.pop("kind")](**fields)
    return event


class Ledger:
    def __init__(self, storage: BaseStorage, problems: Mapping[str, Problem]) -> None:
        """Read what `storage` holds. Nothing is written."""
        self.state = State({name: Study(name, problem) for name, problem in problems.items()})
        self._storage = storage
        self._study_ids: dict[str, int] = {}
        self._trial_ids: dict[Trial, int] = {}
        self._events = dict.fromkeys(problems, 0)
        for study in self.state.studies.values():
            with suppress(KeyError):
                self._study_ids[study.name] = storage.get_study_id_from_name(study.name)
            if study.name in self._study_ids:
                self._replay(study, self._study_ids[study.name])

    def _replay(self, study: Study, study_id: int) -> None:
        # Events are taken first, so that a reader beside a live driver has the trial of every event it sees.
        records = list(self._storage.get_study_system_attrs(study_id).values())
        for stored in self._storage.get_all_trials(study_id, deepcopy=False):
            birth = stored.system_attrs["birth"]
            inherited = tuple(Epoch(**epoch) for epoch in birth["inherited"])
            trial = study.add(Birth(**birth | {"inherited": inherited}), stored.system_attrs["until"])
            self._trial_ids[trial] = stored._trial_id
        for record in records:
            self.state.apply(study, _decode(record))
        self._events[study.name] = len(records)

    def record(self, name: str, event: Event) -> None:
        study = self.state.studies[name]
        record = {"kind": type(event).__name__, **asdict(event)}
        self._storage.set_study_system_attr(self._study_id(name), f"event:{self._events[name]}", record)
        self._events[name] += 1
        self.state.apply(study, event)
        if isinstance(event, TrialEvent):
            self._mirror(study.trials[event.trial], event)

    def record_for_sweep(self, event: Event) -> None:
        self.record(next(iter(self.state.studies)), event)

    def take(self, workers: int) -> list[Job]:
        """Start up to `workers` jobs, as the policy decides."""
        jobs: list[Job] = []
        while len(jobs) < workers and (decisions := next_jobs(self.state, workers - len(jobs))):
            for decision in decisions:
                if isinstance(decision, Close):
                    self.record(decision.study, Closed(self.state.limits))
                else:
                    self._start(decision)
                    jobs.append(decision)
        return jobs

    def trial_of(self, job: Job) -> Trial:
        return self.state.studies[job.study].trials[job.trial]

    def release(self, job: Job) -> None:
        """The job has ended, in whatever way."""
        self.trial_of(job).running = False

    def _start(self, job: Job) -> None:
        if isinstance(job, Train) and job.birth:
            self._create(self.state.studies[job.study], job.birth, job.until)
        elif isinstance(job, Train) and job.until > self.trial_of(job).until:
            self.record(job.study, Promoted(job.trial, job.until))
        self.trial_of(job).running = True

    def _create(self, study: Study, birth: Birth, until: int) -> None:
        shown = {k: d for k, d in study.problem.dimensions.items() if contains(d, birth.params[k])}
        template = create_trial(
            state=TrialState.RUNNING,
            params={key: birth.params[key] for key in shown},
            distributions=shown,
            user_attrs={"role": birth.role} | ({"name": birth.name} if birth.name else {}),
            system_attrs={"birth": asdict(birth), "until": until},
            intermediate_values={epoch.epoch: epoch.score for epoch in birth.inherited},
        )
        template.datetime_start = datetime.now()
        trial_id = self._storage.create_new_trial(self._study_id(study.name), template)
        self._trial_ids[study.add(birth, until)] = trial_id

    def _study_id(self, name: str) -> int:
        if name not in self._study_ids:
            self._study_ids[name] = self._storage.create_new_study([StudyDirection.MAXIMIZE], name)
        return self._study_ids[name]

    def _mirror(self, trial: Trial, event: TrialEvent) -> None:
        trial_id = self._trial_ids[trial]
        with suppress(UpdateFinishedTrialError):
            if isinstance(event, Trained):
                self._storage.set_trial_intermediate_value(trial_id, event.epoch.epoch, event.epoch.score)
                if trial.complete:
                    self._storage.set_trial_state_values(trial_id, TrialState.COMPLETE, [trial.score])
            elif trial.failure:
                self._storage.set_trial_state_values(trial_id, TrialState.FAIL)
