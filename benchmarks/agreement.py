"""Does the fast path train as well as the plain one? Both run a whole recipe from the same weights and patches.

Usage: agreement.py DATA [--subset S] [--seeds N ...] [--threads N] [--set KEY=VALUE]...

The recipe is that of stock.yaml. For the paper's generator, set model.name=lmspec and loss.alpha=1.
"""

import argparse
import statistics
from pathlib import Path

import baseline
import torch

from tuner.config.recipe_file import parse_assignments
from tuner.config.space_file import load_space
from tuner.data.dataset import load_dataset
from tuner.model.hardware import Hardware
from tuner.model.pixels import to_float
from tuner.training.first_weights import initial_weights
from tuner.training.loop import Trainer, TrainingState
from tuner.training.patches import plan_epoch


def both_paths(trainer, dataset, subset, recipe):
    """Each path's loss and score, for each epoch."""

    def batches(number, epoch):
        plan = plan_epoch(dataset.store, dataset.rows(subset, "train"), recipe, number, epoch)
        return list(map(to_float, trainer.frames.batches(plan, (recipe.phase1, recipe.phase2)[number - 1].patch)))

    fast = [(epoch.loss, epoch.score) for epoch in trainer.epochs(recipe, subset, TrainingState(), recipe.epochs)]
    torch.set_num_threads(trainer.hardware.threads)
    validation = baseline.paths_of(dataset, subset, "validation")
    return fast, list(baseline.train(recipe, initial_weights(recipe), batches, validation, trainer.hardware.device))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--subset", default="under")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    dataset = load_dataset(args.data)
    trainer = Trainer(dataset, Hardware.detect(args.threads))
    space = load_space(Path(__file__).with_name("stock.yaml"), parse_assignments(args.set))
    for seed in args.seeds:
        fast, plain = both_paths(trainer, dataset, args.subset, space.studies[args.subset].base.changed({"seed": seed}))
        gaps = [abs(ours / theirs - 1) for (ours, _), (theirs, *_) in zip(fast, plain, strict=True)]
        print(
            f"seed {seed}: final SSIM {fast[-1][1]:.4f} fast and {plain[-1][1]:.4f} plain; an epoch's losses differ by "
            f"{statistics.median(gaps):.2%} at the median and {max(gaps):.2%} at most",
            flush=True,
        )


if __name__ == "__main__":
    main()
