"""A sweep's status for people: redrawn in place on a terminal, and plain lines in a batch log."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from tuner.cli.printing import table
from tuner.config.duration import format_duration
from tuner.config.measures import MEASURES
from tuner.system.errors import counted

if TYPE_CHECKING:
    from tuner.sweep.status import Status, StudyStatus

_LOG_SECONDS = 20
_MOST_WORKERS = 16
_STAGES = {"search": "searching", "finals": "confirming on fresh seeds", "finished": "finished"}


def _score(study: StudyStatus, value: float | None) -> str:
    return "-" if value is None else MEASURES[study.objective].text(value)


def _leader(study: StudyStatus) -> str:
    return "-" if study.leader is None else f"{_score(study, study.leader_score)} (trial {study.leader})"


def _started(status: Status, study: StudyStatus) -> str:
    return f"{sum(study.trials.values())}" + (f"/{status.trial_limit}" if status.trial_limit else "")


def _cost(status: Status) -> str:
    budget = f" of {format_duration(status.budget_seconds)}" if status.budget_seconds else ""
    text, left = f"worker time {format_duration(status.worker_seconds)}{budget}", status.worker_seconds_left
    if left and status.workers:
        return f"{text}, about {format_duration(left / len(status.workers))} to go"
    return f"{text}, about {format_duration(left)} more needed" if left else text


def status_text(status: Status) -> str:
    """The full form, with tables of the studies and the workers."""
    measures = " or ".join(dict.fromkeys(MEASURES[study.objective].label for study in status.studies.values()))
    is_delivered = any(study.champion_score is not None for study in status.studies.values())
    header = ["study", "stage", "trials", "complete", "failed", "epochs", "search's best", "reference"]
    header += ["delivered model", "mean of seeds"] * is_delivered
    rows = [
        [
            name,
            _STAGES[s.stage],
            _started(status, s),
            s.trials["complete"],
            s.trials["failed"],
            s.epochs,
            _leader(s),
            _score(s, s.reference_score),
            *[_score(s, s.champion_score), _score(s, s.champion_mean_score)] * is_delivered,
        ]
        for name, s in status.studies.items()
    ]
    parts = [
        f"{status.state.capitalize()}: {_cost(status)}.",
        *filter(None, [status.reason]),
        *status.notes,
        table(header, rows),
        f"Scores are validation {measures}. The reference is the recipe that the search started from.",
    ]
    if status.workers:
        shown = [[w["worker"], w["node"] or None, w["gpu"], w["doing"]] for w in status.workers[:_MOST_WORKERS]]
        more = len(status.workers) - len(shown)
        parts.append(table(["worker", "node", "GPU", "doing"], shown) + (f"\nand {more} more" if more else ""))
    return "\n\n".join(parts)


def status_line(status: Status) -> str:
    """The form for a log."""
    studies = [
        f"{name}, {_STAGES[s.stage]}, {_started(status, s)} trials: "
        f"leader {_leader(s)}, reference {_score(s, s.reference_score)}"
        for name, s in status.studies.items()
    ]
    busy = sum(worker["doing"] not in ("idle", "starting") for worker in status.workers)
    workers = f"{busy} of {counted(len(status.workers), 'worker')} busy"
    return " | ".join([f"{datetime.now():%H:%M:%S} {_cost(status)}", workers, *studies])


@contextmanager
def showing_status() -> Iterator[Callable[[Status], None]]:
    """Yield what to call with each new status."""
    stream = sys.stderr  # During a sweep `sys.stderr` is Ray's log.
    if stream.isatty():
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        options = {"auto_refresh": False, "transient": True, "redirect_stdout": False, "redirect_stderr": False}
        with Live(console=Console(file=stream), **options) as live:  # type: ignore[arg-type]
            yield lambda status: live.update(Text(status_text(status), no_wrap=True, overflow="ellipsis"), refresh=True)
        return
    last_time, last_line = -float("inf"), ""

    def log(status: Status) -> None:
        nonlocal last_time, last_line
        line = status_line(status)
        if time.monotonic() >= last_time + _LOG_SECONDS and line.partition(" ")[2] != last_line:
            last_time, last_line = time.monotonic(), line.partition(" ")[2]
            print(line, file=stream, flush=True)

    yield log
