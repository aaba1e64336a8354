"""The real policy and ledger, driven by made-up epochs. Plans, benchmarks and tests all use this."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import optuna
from optuna.storages import InMemoryStorage

from tuner.search.costs import Costs
from tuner.search.events import Failed, Limited, Limits, Scored, Trained, TrialEvent
from tuner.search.jobs import Job, Score, Train
from tuner.search.ledger import Ledger
from tuner.search.policy import is_done
from tuner.search.problem import Problem
from tuner.search.state import Trial
from tuner.training.epoch import Epoch

Curve = Callable[[str, Trial, int], float]
"""The validation score of a study's trial after an epoch."""
Clock = Callable[[str, Trial, int], float]
"""The seconds that the epoch takes."""


@dataclass(frozen=True)
class Moment:
    """An epoch that has just finished, and when."""

    time: float
    study: str
    trial: Trial
    epoch: Epoch


def in_memory(problems: Mapping[str, Problem], limits: Limits) -> Ledger:
    """The ledger of a new sweep that has no folder."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ledger = Ledger(InMemoryStorage(), problems)
    ledger.record_for_sweep(Limited(limits))
    return ledger


def simulate(ledger: Ledger, workers: int, curve: Curve, clock: Clock = lambda *_: 1) -> Iterator[Moment]:
    """Run the sweep to its end, and yield each epoch as it finishes."""
    now, order = 0.0, itertools.count()
    queue: list[tuple[float, int, Job, TrialEvent]] = []

    def schedule(job: Job) -> None:
        trial = ledger.trial_of(job)
        if isinstance(job, Score):
            seconds = Costs(ledger.state).scoring(ledger.state.studies[job.study], as_champion=job.as_champion)
            scores = {job.study: {"ssim": [trial.score]}}
            event: TrialEvent = Scored(trial.number, scores, job.as_champion, seconds)
        else:
            number = trial.position + 1
            score, seconds = curve(job.study, trial, number), clock(job.study, trial, number)
            event = Trained(trial.number, Epoch(number, number, score, seconds=seconds))
            if not math.isfinite(score):
                event = Failed(trial.number, f"The score became {score}.", True, seconds)
        heapq.heappush(queue, (now + seconds, next(order), job, event))

    for job in ledger.take(workers):
        schedule(job)
    while queue and not ledger.state.out_of_budget:
        now, _, job, event = heapq.heappop(queue)
        ledger.record(job.study, event)
        if isinstance(event, Trained):
            yield Moment(now, job.study, ledger.trial_of(job), event.epoch)
        if isinstance(job, Train) and ledger.trial_of(job).short_of(job.until):
            schedule(job)
        else:
            ledger.release(job)
        if len(queue) < workers and not (queue and queue[0][0] == now):
            for job in ledger.take(workers - len(queue)):
                schedule(job)
    for _, _, job, _ in queue:
        ledger.release(job)
    if not is_done(ledger.state):
        raise AssertionError("The policy is waiting, but nothing is running.")
