"""Seeded properties of the policy and the ledger, under any order of completions, failures and restarts."""

import random
from collections import Counter

import pytest
from optuna.storages import InMemoryStorage

from tests.search.made_up import RATE, problems
from tuner.search import finals
from tuner.search.dimensions import size
from tuner.search.events import Died, Failed, Limited, Limits, Lost, Retried, Scored, Trained
from tuner.search.jobs import Score
from tuner.search.ledger import Ledger
from tuner.search.policy import is_done
from tuner.training.epoch import Epoch

RECIPE = {"phase1.epochs": 4, "phase2.epochs": 3, "discriminator.start_epoch": 1}
LATE = {"loss.delta": {"low": 0.01, "high": 1}, "discriminator.start_epoch": [0, 1, 2]}
SPACES = [
    {"search": RATE | LATE, "rungs": {"phase1": [1, 2], "phase2": [2]}, "finals": {"candidates": 2, "seeds": 2}},
    {"search": RATE},
    {"search": LATE, "finals": {"candidates": 1, "seeds": 2}},
    {"search": {"phase1.batch_size": [8, 32], "discriminator.start_epoch": [0, 1]}},
    {"grid": {"loss.delta": [0, 0.1], "discriminator.start_epoch": [0, 2], "loss.alpha": [1, 2]}, "finals": {}},
]


def summary(state):
    trials = [
        (name, t.birth, t.history, t.until, t.epochs, t.failure, t.test)
        for name, s in state.studies.items()
        for t in s.trials
    ]
    return trials, state.limits, state.seconds, [study.closed_under for study in state.studies.values()]


@pytest.mark.parametrize("seed", range(60))
def test_no_epoch_is_lost_or_counted_twice_the_limits_hold_and_the_sweep_ends(seed, tmp_path):
    dice, storage = random.Random(seed), InMemoryStorage()
    studies = problems(tmp_path, ("over", "under")[: dice.randint(1, 2)], recipe=RECIPE, **SPACES[seed % len(SPACES)])
    is_fixed, workers = "grid" in SPACES[seed % len(SPACES)], dice.choice([1, 2, 5])
    limits = Limits(None if is_fixed else dice.randint(1, 12), dice.choice([None, None, dice.randint(5, 200)]))
    ledger = Ledger(storage, studies)
    ledger.record_for_sweep(Limited(limits))
    running, trained = [], Counter()

    for _ in range(5000):
        if is_done(ledger.state):
            break
        running += ledger.take(workers - len(running))
        if is_done(ledger.state):
            break
        assert running, "the policy waits for nothing"
        assert len({(job.study, job.trial) for job in running}) == len(running)
        job, roll = dice.choice(running), dice.random()
        trial = ledger.trial_of(job)
        if roll < 0.03:
            before, ledger, running = summary(ledger.state), Ledger(storage, studies), []
            assert summary(ledger.state) == before
            continue
        if roll < 0.12:
            event = dice.choice(
                [
                    Died(job.trial),
                    Died(job.trial),
                    Lost(job.trial),
                    Failed(job.trial, "NaN", True),
                    Retried(job.trial, "cuDNN"),
                ]
            )
        elif isinstance(job, Score):
            assert trial.complete
            event = Scored(job.trial, {}, job.as_champion)
        else:
            assert trial.position < job.until
            plateau = next(end for end in (4, 7) if end > trial.position) if dice.random() < 0.1 else 0
            event = Trained(
                job.trial, Epoch(trial.position + 1, plateau or trial.position + 1, dice.random(), seconds=1)
            )
            trained[job.study, job.trial] += 1
        ledger.record(job.study, event)
        if not (isinstance(event, Trained) and trial.short_of(job.until)):
            ledger.release(job)
            running.remove(job)

    state = Ledger(storage, studies).state
    assert is_done(state)
    assert state.seconds == trained.total() <= (limits.seconds or state.seconds)
    for study in state.studies.values():
        assert len(study.searched) <= (limits.trials or 8) or size(study.problem.dimensions.values()) <= limits.trials
        for trial in study.trials:
            assert trial.epochs == trained[study.name, trial.number]
            assert [e.epoch for e in trial.history] == [1 + e.position for e in [Epoch(0, 0, 0), *trial.history]][:-1]
        if not state.out_of_budget and (champion := finals.champion(state, study)) and finals.winner(study):
            assert champion.complete and champion.test.as_champion
