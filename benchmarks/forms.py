"""What each of a CPU's fast forms gains: the time without it, over the time with all of them, on one thread.

Usage: forms.py DATA [--rounds N]

A training is the recipe's own steps and validations, added up from their timed rates.
"""

import argparse
import statistics
from dataclasses import fields, replace
from pathlib import Path
from unittest import mock

from tuner.config.recipe_file import load_recipe
from tuner.data.dataset import load_dataset
from tuner.model.fast import swap
from tuner.model.hardware import Hardware
from tuner.training.loop import Trainer
from tuner.training.probe import probe


def without_each_form():
    plain = swap.Operators()
    for name in (field.name for field in fields(plain)):
        yield name, {"CPU_OPERATORS": replace(swap.CPU_OPERATORS, **{name: getattr(plain, name)})}
    for layer, form in swap.CPU_LAYERS.items():
        yield form.__name__, {"CPU_LAYERS": {k: v for k, v in swap.CPU_LAYERS.items() if k is not layer}}


def seconds(dataset, recipe, tables):
    """Of a training, and of one validation frame."""
    with mock.patch.multiple(swap, **tables):
        speeds = probe(Trainer(dataset, Hardware.detect(1)), recipe, dataset, "under", seconds=0.3)
    phases = zip((recipe.phase1, recipe.phase2), speeds.pixels)
    steps = sum(phase.epochs * phase.patches * phase.patch**2 / rate for phase, rate in phases)
    return steps + recipe.epochs * len(dataset.select("under", "validation")) / speeds.frames, 1 / speeds.frames


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    dataset = load_dataset(args.data)
    for name in ("compact", "lmspec-fast"):
        recipe, cases = load_recipe(name, {"loss.delta": 0}), dict(without_each_form())
        cases = {"all": {"CPU_LAYERS": swap.CPU_LAYERS}} | cases
        rounds = [
            {form: seconds(dataset, recipe, tables) for form, tables in cases.items()} for _ in range(args.rounds)
        ]
        for form in list(cases)[1:]:
            training, frame = (statistics.median(r[form][i] / r["all"][i] for r in rounds) for i in (0, 1))
            print(f"{name:12}{form:24} training {training:.2f}×  whole frames {frame:.2f}×", flush=True)


if __name__ == "__main__":
    main()
