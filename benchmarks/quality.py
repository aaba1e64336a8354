"""Train variants of recipes in one process, and print each one's scores as a JSON line.

Usage: quality.py DATA "RECIPE SUBSET [KEY=VALUE]..."... [--seeds N] [--split test] [--keep FOLDER]
"""

import argparse
import json
import time
from pathlib import Path

import safetensors.torch

from tuner.config.recipe_file import load_recipe, parse_assignments
from tuner.data.dataset import load_dataset
from tuner.data.pair import seen_in_training
from tuner.inference.evaluation import score_model
from tuner.inference.model import Model
from tuner.model.folder import Card, mean_scores, write_model
from tuner.model.hardware import Hardware
from tuner.system.files import digest
from tuner.training.loop import Trainer, TrainingState


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("variants", nargs="+")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--split", default="validation")
    parser.add_argument("--keep", type=Path, help="write each model below this folder")
    args = parser.parse_args()

    dataset, hardware = load_dataset(args.data), Hardware.detect()
    trainer = Trainer(dataset, hardware)
    for number, variant in enumerate(args.variants):
        name, subset, *assignments = variant.split()
        for seed in range(args.seeds):
            recipe = load_recipe(name, {"seed": seed} | parse_assignments(assignments), subset)
            start = time.perf_counter()
            for trained in trainer.epochs(recipe, subset, TrainingState(), recipe.epochs):
                progress, best = trained.state.progress, trained.state.best_weights
            seconds = time.perf_counter() - start
            weights = safetensors.torch.save({key: tensor.contiguous() for key, tensor in best.items()})
            scores = score_model(Model(recipe, weights, hardware), dataset, subset, args.split)
            row = {
                "variant": variant,
                "seed": seed,
                "seconds": round(seconds),
                "validation": round(progress.best_score, 4),
            }
            for fault, means in mean_scores(scores).items():
                row[fault] = {key: round(means[key], 4) for key in ("psnr", "ssim", "delta_e", "hue_error")}
                row[fault]["well_exposed_delta_e"] = round(means["well_exposed"]["delta_e"], 2)
            print(json.dumps(row), flush=True)
            if args.keep:
                card = Card(
                    subset,
                    progress.best_score,
                    progress.best_epoch,
                    hardware.describe(),
                    dataset.fingerprint,
                    digest(weights),
                )
                write_model(
                    args.keep / f"{number}-{seed}", card, recipe, weights, None, seen_in_training(dataset.pairs, subset)
                )


if __name__ == "__main__":
    main()
