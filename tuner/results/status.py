"""Where a sweep stands."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from tuner.lease import live_holder
from tuner.results.folder import SweepFolder
from tuner.results.journal import read_state
from tuner.search import finals
from tuner.search.forecast import seconds_left
from tuner.search.policy import is_done
from tuner.search.state import State, Study, Trial

TRIAL_STATES = ("running", "paused", "complete", "pruned", "failed")
Activity = list[dict[str, Any]]


@dataclass(frozen=True)
class StudyStatus:
    stage: str
    epochs: int
    trials: dict[str, int]
    """The trials of the search, by state. The finals' reruns are not among them."""
    leader: int | None
    leader_ssim: float | None
    reference_ssim: float | None


@dataclass(frozen=True)
class Status:
    state: Literal["running", "finished", "interrupted", "failed"]
    studies: dict[str, StudyStatus]
    trial_limit: int | None
    worker_seconds: float
    budget_seconds: float | None
    worker_seconds_left: float | None
    """An estimate."""
    workers: Activity
    reason: str | None


def current_activity(folder: SweepFolder) -> Activity | None:
    """What the workers are doing, or None if no driver is alive."""
    holder = live_holder(folder.path)
    return holder.activity if holder else None


def trial_state(state: State, study: Study, trial: Trial, activity: Activity | None) -> str:
    if trial.failure:
        return "failed"
    if trial.complete:
        return "complete"
    if trial.rests:
        in_hand = any((row.get("subset"), row.get("trial")) == (study.name, trial.number) for row in activity or [])
        return "running" if in_hand else "paused"
    if trial.pending:
        return "paused" if activity is None else "running"
    return "pruned" if state.is_closed(study) else "paused"


def failure_of(state: State) -> str | None:
    """Why the sweep has failed, if it has."""
    for study in state.studies.values():
        if not state.halted and finals.is_finished(state, study) and finals.winner(study) is None:
            reasons = Counter(trial.failure.reason for trial in study.trials if trial.failure)
            return f"No trial of the {study.name} study finished. {reasons.most_common(1)[0][0]}"
    return state.halted


def status_of(state: State, activity: Activity | None) -> Status:
    live, reason, done = activity is not None, failure_of(state), is_done(state)
    return Status(
        state="running" if live else "failed" if reason else "finished" if done else "interrupted",
        studies={name: _study_status(state, study, activity) for name, study in state.studies.items()},
        trial_limit=state.limits.trials,
        worker_seconds=state.seconds,
        budget_seconds=state.limits.seconds,
        worker_seconds_left=0 if done else seconds_left(state),
        workers=activity or [],
        reason=reason,
    )


def _study_status(state: State, study: Study, activity: Activity | None) -> StudyStatus:
    counts = Counter(trial_state(state, study, trial, activity) for trial in study.searched)
    leader, reference = finals.leader(study), study.trials[0] if study.trials else None
    return StudyStatus(
        stage="finished" if finals.is_finished(state, study) else "finals" if state.is_closed(study) else "search",
        epochs=study.epochs,
        trials={name: counts[name] for name in TRIAL_STATES},
        leader=leader.number if leader else None,
        leader_ssim=leader.score if leader else None,
        reference_ssim=reference.score if reference and reference.best else None,
    )


def read_status(folder: SweepFolder) -> Status:
    # Asked first, so that a driver that ends in between is not mistaken for one that was interrupted.
    activity = current_activity(folder)
    return status_of(read_state(folder), activity)
