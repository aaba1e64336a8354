"""Does the fast path train as well as the plain one? Both train the paper's phase 1 from the same weights and patches.

Usage: agreement.py DATA [--epochs N] [--seeds N] [--set KEY=VALUE]...
"""

import argparse
import statistics
from pathlib import Path

import baseline
import torch

from tuner.config.recipe_file import load_recipe, parse_assignments
from tuner.data.dataset import load_dataset
from tuner.model.hardware import Hardware
from tuner.model.pixels import to_float
from tuner.training.engine import initial_generator
from tuner.training.loop import State, Trainer
from tuner.training.patches import plan_epoch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=8, help="at most 20, after which the learning rate halves")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    dataset, hardware = load_dataset(args.data), Hardware.detect()
    trainer = Trainer(dataset, hardware)
    for seed in range(args.seeds):
        recipe = load_recipe("baseline", {"seed": seed} | parse_assignments(args.set))
        fast = [(epoch.loss, epoch.score) for epoch in trainer.epochs(recipe, "over", State(), args.epochs)]

        torch.set_num_threads(hardware.threads)
        generator = baseline.Lmspec().to(hardware.device)
        generator.load_state_dict(initial_generator(recipe))
        adam, gaps = torch.optim.Adam(generator.parameters(), recipe.phase1.lr), []
        for epoch, (fast_loss, _) in enumerate(fast):
            plan = plan_epoch(dataset.store, dataset.rows("over", "train"), recipe, 1, epoch)
            batches = trainer.frames.batches(plan, recipe.phase1.patch)
            loss = statistics.fmean(baseline.step(generator, adam, to_float(batch), recipe.loss) for batch in batches)
            gaps.append(f"{fast_loss / loss - 1:+.2%}")
        plain = baseline.validate(generator, baseline.paths_of(dataset, "over", "validation"))
        print(f"seed {seed}: SSIM fast {fast[-1][1]:.4f}, plain {plain:.4f}; losses differ by", *gaps, flush=True)


if __name__ == "__main__":
    main()
