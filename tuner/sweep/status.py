"""Where a sweep stands."""

import statistics
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

from tuner.model.folder import SavedModel
from tuner.search import finals
from tuner.search.forecast import seconds_left
from tuner.search.policy import is_done
from tuner.search.state import Study, SweepState, Trial
from tuner.sweep.advice import search_notes
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import read_state
from tuner.system.errors import InputError
from tuner.system.lease import live_holder

TRIAL_STATES = ("running", "paused", "complete", "pruned", "failed")
Activity = list[dict[str, Any]]


@dataclass(frozen=True)
class StudyStatus:
    """Where one study stands."""

    stage: str
    epochs: int
    trials: dict[str, int]
    """The trials of the search, by state. The finals' reruns are not among them."""
    leader: int | None
    leader_ssim: float | None
    reference_ssim: float | None
    objective: str
    """The measure by which trials are ranked, and in which the two scores below are."""
    leader_score: float | None
    reference_score: float | None
    champion_score: float | None = None
    """The delivered model's own, once the study has finished."""
    champion_mean_score: float | None = None
    """Its recipe's, over the finals' fresh seeds."""


@dataclass(frozen=True)
class Status:
    """Where a sweep stands. `status --json` prints these fields."""

    state: Literal["running", "finished", "interrupted", "failed"]
    studies: dict[str, StudyStatus]
    trial_limit: int | None
    worker_seconds: float
    budget_seconds: float | None
    worker_seconds_left: float | None
    """An estimate."""
    workers: Activity
    reason: str | None
    notes: tuple[str, ...] = ()
    """What the user should know or do."""
    needs_resume: bool = False
    """`resume` would go on, try failed trials again or restore a champion."""


def current_activity(folder: SweepFolder) -> Activity | None:
    """What the workers are doing, or None if no driver is alive."""
    holder = live_holder(folder.path)
    return holder.activity if holder else None


def trial_state(state: SweepState, study: Study, trial: Trial, activity: Activity | None) -> str:
    """One of `TRIAL_STATES`."""
    if trial.failure:
        return "failed"
    if trial.complete:
        return "complete"
    if trial.pending:
        return "paused" if activity is None else "running"
    return "pruned" if state.is_closed(study) else "paused"


def failure_of(state: SweepState) -> str | None:
    """Why the sweep has failed, if it has."""
    for study in state.studies.values():
        if not state.halted and (rerun := finals.blocking_failure(state, study)) and rerun.failure:
            return f"The {study.name} study's finals are undecided, since a rerun keeps failing: {rerun.failure.reason}"
        if not state.halted and finals.is_finished(state, study) and finals.winner(study) is None:
            reasons = Counter(trial.failure.reason for trial in study.trials if trial.failure)
            return f"No trial of the {study.name} study finished. {reasons.most_common(1)[0][0]}"
    return state.halted


def status_of(state: SweepState, activity: Activity | None) -> Status:
    """The status of a state. Without `activity`, no driver is alive."""
    live, reason, done = activity is not None, failure_of(state), is_done(state)
    ended: Literal["finished", "interrupted"] = "finished" if done else "interrupted"
    return Status(
        state="running" if live else "failed" if reason else ended,
        studies={name: _study_status(state, study, activity) for name, study in state.studies.items()},
        trial_limit=state.limits.trials,
        worker_seconds=state.seconds,
        budget_seconds=state.limits.seconds,
        worker_seconds_left=0 if done else seconds_left(state),
        workers=activity or [],
        reason=reason,
        notes=tuple(search_notes(state)),
        needs_resume=not live and (not done or can_be_revived(state)) and not state.out_of_budget,
    )


def can_be_revived(state: SweepState) -> bool:
    """Whether a resumed sweep has something to try again."""
    return bool(state.halted) or any(t.can_be_revived for study in state.studies.values() for t in study.trials)


def _study_status(state: SweepState, study: Study, activity: Activity | None) -> StudyStatus:
    counts = Counter(trial_state(state, study, trial, activity) for trial in study.searched)
    leader, reference = finals.leader(study), study.reference if study.trials else None
    winner = finals.winner(study) if finals.is_finished(state, study) else None
    scores = [run.score for run in finals.runs_of(study, winner)] if winner else []
    return StudyStatus(
        stage=_stage(state, study),
        epochs=study.epochs,
        trials={name: counts[name] for name in TRIAL_STATES},
        leader=leader.number if leader else None,
        leader_ssim=leader.best.ssim if leader and leader.best else None,
        reference_ssim=reference.best.ssim if reference and reference.best else None,
        objective=study.problem.objective,
        leader_score=leader.score if leader else None,
        reference_score=reference.score if reference and reference.best else None,
        champion_score=scores[0] if scores else None,
        champion_mean_score=statistics.fmean(scores) if len(scores) > 1 else None,
    )


def _stage(state: SweepState, study: Study) -> str:
    if finals.is_finished(state, study):
        return "finished"
    return "finals" if state.is_closed(study) else "search"


def read_status(folder: SweepFolder) -> Status:
    """The status as the folder has it now."""
    # Asked first, so that a driver that ends in between is not mistaken for one that was interrupted.
    activity = current_activity(folder)
    state = read_state(folder)
    status = status_of(state, activity)
    if activity is None and (problems := list(champion_problems(folder, state).values())):
        return replace(status, notes=(*status.notes, *problems), needs_resume=True)
    return status


def champion_problems(folder: SweepFolder, state: SweepState) -> dict[str, str]:
    """For each champion that the journal names but whose folder is missing or damaged, what is wrong."""
    problems = {}
    for name, study in state.studies.items():
        try:
            if (trial := finals.champion(state, study)) and trial.best:
                SavedModel.read(folder.champion(name))
        except InputError as error:
            problems[name] = str(error)
    return problems
