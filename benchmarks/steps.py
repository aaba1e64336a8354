"""What Muon adds to a step of the fast recipes, and what a small training gains from more cores.

Usage: steps.py DATA [--rounds N]
"""

import argparse
import statistics
from dataclasses import replace
from pathlib import Path

from tuner.config.recipe_file import load_recipe
from tuner.data.dataset import load_dataset
from tuner.model.hardware import Hardware
from tuner.training.loop import Trainer
from tuner.training.probe import probe


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    dataset, hardware = load_dataset(args.data), Hardware.detect()
    alone, together = Trainer(dataset, replace(hardware, threads=1)), Trainer(dataset, hardware)
    for name in ("compact", "lmspec-fast"):
        recipe = load_recipe(name, {"phase2.epochs": 0})
        cases = (alone, recipe.changed({"optimiser.name": "adam"})), (alone, recipe), (together, recipe)
        rounds = [[probe(*case, dataset, "under").pixels[0] for case in cases] for _ in range(args.rounds)]
        step = statistics.median(recipe.phase1.batch_size * recipe.phase1.patch**2 / muon for _, muon, _ in rounds)
        cost = statistics.median(adam / muon for adam, muon, _ in rounds)
        gain = statistics.median(shared / muon for _, muon, shared in rounds)
        print(
            f"{name}: a step of phase 1 takes {1000 * step:.0f} ms on one thread, which is {cost:.2f}× Adam's. "
            f"On {hardware.threads} threads it is {gain:.2f}× as fast."
        )


if __name__ == "__main__":
    main()
