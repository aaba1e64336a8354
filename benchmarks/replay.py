"""What searches find among the trainings that record.py recorded, judged by the test score of their pick.

Usage: replay.py [--tasks tuning|held-out|NAME ...] [--seeds N] [--budgets N ...] [--searchers NAME ...]

A proposal trains as the nearest recorded recipe did, with that one's scores and seconds. A budget is in trainings of
the task's mean length. There are two workers, no forks and no finals. The pick is the best epoch on validation.
Regret is 0 at the best recorded recipe's test score, and 1 at the median one's.

  ours        The product's policy. Each budget is a sweep of its own.
  from        The same with `--from` a sweep of the other fault, which had a budget of 10.
              Tasks whose other fault was not recorded are left out.
  stock       Optuna's TPE with ASHA, from the same first recipe, at the best of three settings for each budget.
  one-epoch   Random recipes train for one epoch, and then the best three to their end.
"""

import argparse
import heapq
import itertools
import json
import multiprocessing
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

import numpy as np
import optuna
import pyarrow.parquet
from recorded import HELD_OUT_TASKS, RECORD, TUNING_TASKS, task_named

from tuner.search.dimensions import Axis
from tuner.search.events import Limits
from tuner.search.simulation import in_memory, simulate
from tuner.search.standing import standings

WORKERS = 2
ASHA_SETTINGS = [(1, 2), (1, 3), (2, 2)]
EARLIER_BUDGET = 10


@cache
class Task:
    def __init__(self, name):
        self.name, (base, self.problem) = name, task_named(name)
        self.epochs, self._axes = base.epochs, {key: Axis(d) for key, d in self.problem.dimensions.items()}
        wanted = [("task", "=", name), ("seed", "=", base.seed), ("run", "=", "whole")]
        by_recipe = defaultdict(list)
        for row in pyarrow.parquet.read_table(RECORD, filters=wanted).to_pylist():
            by_recipe[row["recipe"]].append(row)
        self._curves = list(by_recipe.values())
        for first, second, *_ in (curve for curve in self._curves if curve[1:]):
            first["seconds"] = min(first["seconds"], second["seconds"])  # It may hold the recorder's warm-up.
        self._points = np.array([self._point(curve[0]) for curve in self._curves])
        tests = [max(curve, key=lambda row: row["validation"])["test"] for curve in self._curves]
        self._best, self._scale = max(tests), max(tests) - np.median(tests)
        self.seconds = np.mean([sum(row["seconds"] for row in curve) for curve in self._curves])

    def _point(self, params):
        return [axis.position(params[key]) for key, axis in self._axes.items()]

    def curve(self, params):
        return self._curves[np.square(self._points - self._point(params)).sum(1).argmin()]

    def row(self, params, epoch):
        curve = self.curve(params)
        return curve[epoch - 1] if epoch <= len(curve) else curve[-1] | {"validation": float("nan")}

    def regret(self, rows):
        pick = max((row for row in rows if row["validation"] > 0), key=lambda row: row["validation"])
        return (self._best - pick["test"]) / self._scale


def swept(task, budget, seed, findings=()):
    problem = replace(task.problem, seed=seed, findings=findings, late=frozenset(), without_adversary=None)
    ledger = in_memory({"task": problem}, Limits(seconds=budget * task.seconds))
    curve, clock = (
        lambda _, trial, epoch, key=key: task.row(trial.params, epoch)[key] for key in ("validation", "seconds")
    )
    rows = [task.row(moment.trial.params, moment.epoch.epoch) for moment in simulate(ledger, WORKERS, curve, clock)]
    return ledger.state.studies["task"], rows


def ours(task, budgets, seed):
    return [[task.regret(swept(task, budget, seed)[1]) for budget in budgets]]


def twin_of(name):
    network, fault = name.split("-")
    return f"{network}-{'over' if fault == 'under' else 'under'}"


@cache
def findings_for(name, seed):
    study, _ = swept(Task(twin_of(name)), EARLIER_BUDGET, seed + 10_000)
    return sorted(((trial.params, place) for trial, place in standings(study).items()), key=lambda pair: -pair[1])


def from_the_other_fault(task, budgets, seed):
    return [[task.regret(swept(task, budget, seed, findings_for(task.name, seed))[1]) for budget in budgets]]


def asha(task, seed, grace, factor):
    """As Ray runs it: ASHA ends a trial for good, and Optuna hears its last score as if it had finished."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({key: task.problem.reference[key] for key in task.problem.dimensions})
    rungs, queue, order = defaultdict(list), [], itertools.count()

    def schedule(now, trial, epoch):
        row = task.row(trial.params, epoch)
        heapq.heappush(queue, (now + row["seconds"], next(order), trial, epoch, row))

    for _ in range(WORKERS):
        schedule(0, study.ask(task.problem.dimensions), 1)
    while True:
        now, _, trial, epoch, row = heapq.heappop(queue)
        yield row
        score = row["validation"]
        ended = epoch == task.epochs or np.isnan(score)
        if not ended and epoch in [grace * factor**rung for rung in range(4)]:
            ended = bool(rungs[epoch]) and score < np.percentile(rungs[epoch], 100 - 100 / factor)
            rungs[epoch].append(score)
        if ended:
            study.tell(trial, np.nan_to_num(score))
        schedule(now, *((study.ask(task.problem.dimensions), 1) if ended else (trial, epoch + 1)))


def within(rows, seconds):
    """Up to the epoch that crosses the budget, as for ours."""
    for row in rows:
        yield row
        if (seconds := seconds - row["seconds"]) <= 0:
            return


def stock(task, budgets, seed):
    traces = [list(within(asha(task, seed, *each), max(budgets) * task.seconds)) for each in ASHA_SETTINGS]
    return [[task.regret(within(rows, budget * task.seconds)) for budget in budgets] for rows in traces]


def one_epoch(task, budgets, seed):
    def rows(budget):
        random, axes = np.random.default_rng(seed), {key: Axis(d) for key, d in task.problem.dimensions.items()}
        curves, spent = [task.curve(task.problem.reference)], 0
        while True:
            spent += curves[-1][0]["seconds"]
            yield curves[-1][0]
            if len(curves) >= 3 and spent >= (budget - 3) * task.seconds:
                break
            curves.append(task.curve({key: axis.value(random.random()) for key, axis in axes.items()}))
        distinct = {curve[0]["recipe"]: curve for curve in curves}.values()
        for curve in sorted(distinct, key=lambda curve: -curve[0]["validation"])[:3]:
            yield from curve[1:]

    return [[task.regret(within(rows(budget), budget * task.seconds)) for budget in budgets]]


SEARCHERS = {"ours": ours, "from": from_the_other_fault, "stock": stock, "one-epoch": one_epoch}


def regrets(searcher, budgets, run):
    return SEARCHERS[searcher](Task(run[0]), budgets, run[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=["held-out"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--budgets", nargs="+", type=json.loads, default=[1, 2, 3, 5, 10, 20])
    parser.add_argument("--searchers", nargs="+", choices=SEARCHERS, default=["ours", "stock", "one-epoch"])
    args = parser.parse_args()
    tasks = {"tuning": TUNING_TASKS, "held-out": HELD_OUT_TASKS}.get(args.tasks[0], args.tasks)
    if "from" in args.searchers:
        tasks = [name for name in tasks if twin_of(name) in TUNING_TASKS + HELD_OUT_TASKS]
    runs = [(name, 100 * seed + index) for index, name in enumerate(tasks) for seed in range(args.seeds)]
    print(f"{'mean regret at a budget of':28}", *(f"{budget:<12}" for budget in args.budgets))
    with multiprocessing.get_context("spawn").Pool() as pool:
        for searcher in args.searchers:
            table = np.array(pool.map(partial(regrets, searcher, args.budgets), runs, 1))
            chosen = table[:, table.mean(0).argmin(0), range(len(args.budgets))].reshape(len(tasks), args.seeds, -1)
            errors = np.sqrt(chosen.var(1).mean(0) / len(runs))
            print(f"{searcher:28}", *(f"{m:.2f} ± {e:<5.2f}" for m, e in zip(chosen.mean((0, 1)), errors)))
            for name, means in zip(tasks, chosen.mean(1)):
                print(f"  {name:26}", *(f"{mean:<12.2f}" for mean in means), flush=True)


if __name__ == "__main__":
    main()
