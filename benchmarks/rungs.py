"""How well does each early epoch predict the final ranking? Trains random recipes of a space to their end.

Usage: rungs.py SPACE DATA [--subset S] [--recipes N]
"""

import argparse
import json
import math
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from tuner.config.space_file import load_space
from tuner.data.dataset import load_dataset
from tuner.model.hardware import Hardware
from tuner.system.errors import DivergedError
from tuner.training.loop import Trainer, TrainingState


def draw(dimension, random):
    if dimension.choices:
        return dimension.choices[random.integers(len(dimension.choices))]
    if dimension.log:
        return math.exp(random.uniform(math.log(dimension.low), math.log(dimension.high)))
    value = random.uniform(0, dimension.high - dimension.low)
    return dimension.low + (round(value / dimension.step) * dimension.step if dimension.step else value)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("space")
    parser.add_argument("data", type=Path)
    parser.add_argument("--subset", default="over")
    parser.add_argument("--recipes", type=int, default=16)
    args = parser.parse_args()

    space, random = load_space(args.space), np.random.default_rng(0)
    base, trainer = space.studies[args.subset].base, Trainer(load_dataset(args.data), Hardware.detect())
    curves = []
    for _ in range(args.recipes):
        settings = {key: draw(dimension, random) for key, dimension in space.search.items()}
        recipe = base.changed(settings | {"early_stopping": None})
        try:
            curves.append(
                [epoch.score for epoch in trainer.epochs(recipe, args.subset, TrainingState(), recipe.epochs)]
            )
            print(
                json.dumps({"best": round(max(curves[-1]), 4), **settings, "curve": np.round(curves[-1], 5).tolist()}),
                flush=True,
            )
        except DivergedError as error:
            print(error, settings, flush=True)

    best = np.maximum.accumulate(curves, axis=1)
    print("epoch  Spearman  rank of the eventual winner  SSIM lost by keeping the top quarter")
    for epoch in sorted({1, 2, 3, 4, 6, 9, 12, 18, 24, base.phase1.epochs} & set(range(base.phase1.epochs + 1))):
        order, final = np.argsort(-best[:, epoch - 1]), best[:, -1]
        rank, lost = 1 + list(order).index(final.argmax()), final.max() - final[order[: len(order) // 4]].max()
        print(f"{epoch:5}  {spearmanr(best[:, epoch - 1], final).statistic:8.2f}  {rank:27}  {lost:.4f}")


if __name__ == "__main__":
    main()
