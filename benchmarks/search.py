"""What the product's policy finds on LCBench, with its default settings, four workers and no finals.

Usage: search.py LCBENCH_FOLDER [--tasks ID ...|others] [--seeds N] [--noise X] [--stock]

Ends with one JSON line: the mean regret for budgets of 2, 5, 7, 10 and 20 full trainings' worth of epochs.
Each budget is a sweep of its own, since the policy plans for its end. `--anytime` reads them all off one
sweep of 20 instead. `--stock` runs Optuna's TPE with ASHA, at the best of three settings for each budget.
With `--noise`, the search sees noisy scores, and is judged by the true score of its pick.
"""

import argparse
import json
import multiprocessing
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import lcbench
import numpy as np
import optuna

from tuner.search.events import Limits
from tuner.search.simulation import in_memory, simulate

WORKERS = 4
ASHA_SETTINGS = [(2, 3), (4, 4), (8, 3)]
task_named = cache(lcbench.Task)


def ours(task, epochs, seed, noise):
    ledger = in_memory({"task": lcbench.problem(seed)}, Limits(seconds=epochs))
    moments = simulate(ledger, WORKERS, lambda _, trial, epoch: task.observed_score(trial.params, epoch, noise))
    return [(moment.trial.params, moment.epoch.epoch) for moment in moments]


def stock(task, epochs, seed, noise, grace, factor):
    """As Ray runs it: ASHA ends a trial for good, and Optuna hears its last score as if it had finished."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    rungs, seen, slots = defaultdict(list), [], [None] * WORKERS
    for tick in range(epochs):
        trial, done = slots[tick % WORKERS] or (study.ask(lcbench.DIMENSIONS), 0)
        seen.append((trial.params, epoch := done + 1))
        score, ended = task.observed_score(*seen[-1], noise), epoch == lcbench.EPOCHS
        if not ended and epoch in [grace * factor**rung for rung in range(6)]:
            ended = bool(rungs[epoch]) and score < np.percentile(rungs[epoch], 100 - 100 / factor)
            rungs[epoch].append(score)
        if ended:
            study.tell(trial, score)
        slots[tick % WORKERS] = None if ended else (trial, epoch)
    return seen


def regrets(args, run):
    """A row for each setting of the searcher, and a column for each budget."""
    task, seed = task_named(args.folder, run[0]), run[1]
    budgets = [round(trainings * lcbench.EPOCHS) for trainings in args.budgets]
    if args.stock or args.anytime:
        searches = [partial(stock, grace=g, factor=f) for g, f in ASHA_SETTINGS] if args.stock else [ours]
        traces = [search(task, max(budgets), seed, args.noise) for search in searches]
        return [[task.regret_of_pick(seen[:epochs], args.noise) for epochs in budgets] for seen in traces]
    return [[task.regret_of_pick(ours(task, epochs, seed, args.noise), args.noise) for epochs in budgets]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", default=lcbench.TUNING_TASKS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budgets", nargs="+", type=json.loads, default=[2, 5, 7, 10, 20])
    parser.add_argument("--noise", type=float, default=0, help="its standard deviation, in units of regret")
    parser.add_argument("--stock", action="store_true")
    parser.add_argument("--anytime", action="store_true")
    args = parser.parse_args()
    if args.tasks == ["others"]:
        args.tasks = sorted(lcbench.task_ids(args.folder).keys() - set(lcbench.TUNING_TASKS))
    # Runs of different tasks get different seeds, so that they do not all start from the same points.
    runs = [(name, 100 * seed + index) for index, name in enumerate(args.tasks) for seed in range(args.seeds)]
    with multiprocessing.get_context("spawn").Pool() as pool:
        table = np.array(pool.map(partial(regrets, args), runs, 1))
    best = table.mean(0).argmin(0)
    chosen = table[:, best, range(len(args.budgets))]
    print(f"{len(args.tasks)} tasks; standard errors:", (chosen.std(0) / len(runs) ** 0.5).round(3))
    print(json.dumps({budget: round(float(mean), 4) for budget, mean in zip(args.budgets, chosen.mean(0))}))


if __name__ == "__main__":
    main()
