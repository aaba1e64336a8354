"""By simulation of the real policy on LCBench: the time to a fixed regret for more and more workers.

Usage: scaling.py LCBENCH_FOLDER [--regret R] [--seeds N] [--trials N]

Time is in epochs of wall clock. It also prints how long a proposal takes as one sweep grows to 2,000 trials.
"""

import argparse
import math
import statistics
import time
from pathlib import Path

import lcbench

from tuner.search.events import Limits
from tuner.search.policy import next_jobs
from tuner.search.simulation import in_memory, simulate

PATIENCE = 400


def time_to(task, regret, workers, seed, trials):
    ledger = in_memory({"task": lcbench.problem(seed)}, Limits(trials))
    for moment in simulate(ledger, workers, lambda _, trial, epoch: task.true_score(trial.params, epoch)):
        if task.regret_of_pick([(moment.trial.params, moment.epoch.epoch)], 0) <= regret:
            return moment.time
        if moment.time > PATIENCE:
            break
    return math.inf


def proposal_times(task):
    ledger, marks = in_memory({"task": lcbench.problem(0)}, Limits(2200)), [100, 300, 1000, 2000]
    for _ in simulate(ledger, 64, lambda _, trial, epoch: task.true_score(trial.params, epoch)):
        if len(ledger.state.studies["task"].trials) >= marks[0]:
            for batch in (1, 32):
                start = time.perf_counter()
                if (jobs := next_jobs(ledger.state, batch)) and not jobs[0].birth:
                    break
                print(f"at {marks[0]} trials, {len(jobs)} proposed in {time.perf_counter() - start:.2f} s", flush=True)
            else:
                if not (marks := marks[1:]):
                    return


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--regret", type=float, default=0.1)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--trials", type=int, default=1000)
    args = parser.parse_args()
    tasks = [lcbench.Task(args.folder, name) for name in lcbench.TUNING_TASKS]
    proposal_times(tasks[0])
    for workers in (4, 16, 64, 256):
        runs = [(task, 100 * seed + index) for index, task in enumerate(tasks) for seed in range(args.seeds)]
        times = sorted(time_to(task, args.regret, workers, seed, args.trials) for task, seed in runs)
        print(f"{workers:4} workers: median {statistics.median(times):.0f} epochs; all: {times}", flush=True)


if __name__ == "__main__":
    main()
