"""The state of a sweep, kept in an Optuna storage: recorded first, then applied.

Each trial is an Optuna trial, created in one journal line. Each event is one more line, as an attribute of
its study. Intermediate values and final states are copies for Optuna's own tools, and are never read back.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, get_args

from optuna.exceptions import UpdateFinishedTrialError
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import TrialState, create_trial

from tuner import __version__
from tuner.search.dimensions import contains
from tuner.search.events import Birth, Closed, Event, Limits, Plan, Promoted, Trained, TrialEvent, Upgraded
from tuner.search.jobs import Close, Job, Train
from tuner.search.policy import next_jobs
from tuner.search.problem import Problem
from tuner.search.state import Study, SweepState, Trial
from tuner.training.epoch import Epoch

_EVENTS = {kind.__name__: kind for kind in get_args(Event)}
_NESTED = {"epoch": Epoch, "limits": Limits, "plan": Plan}


def _decode(record: Mapping[str, Any]) -> Event:
    fields = {key: _NESTED[key](**value) if key in _NESTED and value else value for key, value in record.items()}
    event: Event = _EVENTS[fields.pop("kind")](**fields)
    return event


def _follows(study: Study, event: Event) -> bool:
    if not isinstance(event, TrialEvent):
        return True
    if event.trial >= len(study.trials):
        return False
    return not isinstance(event, Trained) or event.epoch.epoch == study.trials[event.trial].position + 1


@dataclass(frozen=True)
class StoredStudy:
    """Our own records of one study."""

    events: dict[str, Any]
    trials: list[dict[str, Any]]


def replayed(problems: Mapping[str, Problem], stored: Mapping[str, StoredStudy]) -> SweepState:
    """The state that the records give. Raises `ValueError` if a part is missing."""
    state = SweepState({name: Study(name, problem) for name, problem in problems.items()})
    for study in (study for name, study in state.studies.items() if name in stored):
        for trial in stored[study.name].trials:
            birth, place = trial["birth"], [study.name, len(study.trials)]
            if trial.get("place", place) != place:
                raise ValueError(f"trial {len(study.trials)} of the {study.name} study is missing")
            inherited = tuple(Epoch(**epoch) for epoch in birth["inherited"])
            study.add(Birth(**birth | {"inherited": inherited}), trial["until"])
        for number, (key, record) in enumerate(stored[study.name].events.items()):
            event = _decode(record)
            if key != f"event:{number}" or not _follows(study, event):
                raise ValueError(f"a line before event {number} of the {study.name} study is missing")
            state.apply(study, event)
    return state


class Ledger:
    """The only way in which a sweep's state changes."""

    def __init__(self, storage: BaseStorage, problems: Mapping[str, Problem]) -> None:
        """Read what `storage` holds. Nothing is written. Raises `ValueError` if a part is missing."""
        self._storage, self._study_ids, stored = storage, dict[str, int](), {}
        for name in problems:
            with suppress(KeyError):
                self._study_ids[name] = storage.get_study_id_from_name(name)
        for name, study_id in self._study_ids.items():
            trials = [trial.system_attrs for trial in storage.get_all_trials(study_id, deepcopy=False)]
            stored[name] = StoredStudy(storage.get_study_system_attrs(study_id), trials)
        self.state = replayed(problems, stored)
        self._events = {name: len(stored[name].events) if name in stored else 0 for name in problems}
        self._trial_ids = {
            trial: storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
            for name, study_id in self._study_ids.items()
            for trial in self.state.studies[name].trials
        }

    def record(self, name: str, event: Event) -> None:
        """Store an event of one study, and then apply it."""
        study = self.state.studies[name]
        record = {"kind": type(event).__name__, **asdict(event)}
        self._storage.set_study_system_attr(self._study_id(name), f"event:{self._events[name]}", record)
        self._events[name] += 1
        self.state.apply(study, event)
        if isinstance(event, TrialEvent):
            self._mirror(study.trials[event.trial], event)

    def record_for_sweep(self, event: Event) -> None:
        """Events of the whole sweep are kept with its first study."""
        self.record(next(iter(self.state.studies)), event)

    def take(self, workers: int) -> list[Job]:
        """Start up to `workers` jobs, as the policy decides."""
        jobs: list[Job] = []
        while len(jobs) < workers and (decisions := next_jobs(self.state, workers - len(jobs))):
            for decision in decisions:
                if isinstance(decision, Close):
                    self.record(decision.study, Closed(self.state.limits, decision.plan))
                elif self._would_mix_versions(decision):
                    self.record(decision.study, Upgraded(__version__, len(self.state.studies[decision.study].trials)))
                else:
                    self._start(decision)
                    jobs.append(decision)
        return jobs

    def _would_mix_versions(self, job: Job) -> bool:
        """Versions round differently, so the finals compare only runs of one."""
        if not isinstance(job, Train) or self.state.studies[job.study].finals_version == __version__:
            return False
        return (job.birth or self.trial_of(job).birth).role == "final"

    def trial_of(self, job: Job) -> Trial:
        """The trial that a job works on."""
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
            system_attrs={"birth": asdict(birth), "until": until, "place": [study.name, len(study.trials)]},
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
