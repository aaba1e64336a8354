"""Which cheap look at a recipe best predicts its final validation score?

Usage: rungs.py [SPACE DATA] [--subset S] [--recipes N]

Without a space it reads the recorded workload. With one, it trains that space's recipes, and looks at its early rungs.
For each look it prints Spearman's ρ with the final score, the SSIM that is lost by trusting it to choose among 12
recipes, and its cost in whole trainings.
"""

import argparse
import multiprocessing
from collections import defaultdict
from functools import cache, partial
from pathlib import Path

import numpy as np
import pyarrow.parquet
from recorded import HELD_OUT_TASKS, RECORD, TUNING_TASKS, problem_of, sobol_recipes, task_named
from runs import Recorder
from scipy.stats import spearmanr

from tuner.config.plugins import Plugins
from tuner.config.space_file import load_space
from tuner.data.dataset import load_dataset

RIVALS = 12


def looks(rows, epochs):
    """For one recipe: the score and the seconds of each look. `epochs` are those of its phase 1."""
    runs = defaultdict(list)
    for row in rows:
        runs[row["run"], round(row["share"] * epochs)].append(row)
    whole, found = runs.pop(("whole", epochs), []), {}

    def look(name, score, *parts):
        found[name] = score, sum(row["seconds"] for part in parts for row in part)

    look("final", max((row["validation"] for row in whole), default=0), whole)
    for (run, pause), own in runs.items():
        if run == "short":
            look(f"{pause}: short training", own[-1]["validation"], own)
            continue
        paused, scores = whole[:pause], [row["validation"] for row in whole[:pause]]
        look(f"{pause}: paused", max(scores[pause // 2 :]), paused)
        look(f"{pause}: forked decay", own[0]["validation"], paused, own[:1])
        look(f"{pause}: forked decay and phase 2", own[-1]["validation"], paused, own)
        if pause > 1:
            slope, offset = np.polyfit(np.log(np.arange(1, pause + 1)), np.log1p(-np.array(scores)), 1)
            look(f"{pause}: extrapolated power law", 1 - np.exp(offset) * epochs**slope, paused)
    return found


def print_table(title, recipes, epochs):
    found = [looks(rows, epochs) for rows in recipes]
    final, seconds = np.array([each["final"] for each in found]).T
    draws = np.random.default_rng(0).permuted(np.tile(np.arange(len(found)), (1000, 1)), axis=1)[:, :RIVALS]
    print(
        f"{title}: {len(found)} recipes, median {np.median(final):.4f}, best {final.max():.4f}, {seconds.mean():.1f} s"
    )
    for name in sorted(found[0].keys() - {"final"}):
        scores, costs = np.array([each.get(name, (0, 0)) for each in found]).T
        lost = final[draws].max(1) - final[draws[range(len(draws)), scores[draws].argmax(1)]]
        rho, cost = spearmanr(scores, final).statistic, costs.mean() / seconds.mean()
        print(f"  epoch {name:32} ρ {rho:5.2f}   lost {lost.mean():.4f}   cost {cost:.2f}")


def of_the_record():
    for name in TUNING_TASKS + HELD_OUT_TASKS:
        base, by_run = task_named(name)[0], defaultdict(list)
        for row in pyarrow.parquet.read_table(RECORD, filters=[("task", "=", name)]).to_pylist():
            by_run[row["recipe"], row["seed"]].append(row)
        print_table(name, [rows for (_, seed), rows in by_run.items() if seed == base.seed], base.phase1.epochs)
        finals = defaultdict(list)
        for (recipe, _), rows in by_run.items():
            finals[recipe].append(looks(rows, base.phase1.epochs)["final"][0])
        print(f"  seeds' standard deviation: {np.median([np.std(v, ddof=1) for v in finals.values() if v[1:]]):.4f}")


@cache
def recorder_on(data):
    return Recorder(load_dataset(data), Plugins.given(()))


def runs_of(args, pauses, recipe):
    return recorder_on(args.data).runs(recipe, args.subset, pauses, pauses, with_test=False)


def of_a_space(args):
    space = load_space(args.space)
    base, problem = space.studies[args.subset].base, problem_of(space, args.subset)
    recipes = [base.changed(each | {"early_stopping": None}) for each in sobol_recipes(problem, args.recipes)]
    pauses = [rung for rung in problem.rungs if rung < base.phase1.epochs]
    with multiprocessing.get_context("spawn").Pool() as pool:
        found = pool.map(partial(runs_of, args, pauses), recipes, 1)
    print_table(args.space, found, base.phase1.epochs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("space", nargs="?")
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--subset", default="over")
    parser.add_argument("--recipes", type=int, default=16)
    args = parser.parse_args()
    if args.space:
        of_a_space(args)
    else:
        of_the_record()


if __name__ == "__main__":
    main()
