"""The paper's generator against the untuned baseline: steps, validation and `enhance`, as ratios from one run.

Usage: engine.py DATA [--rounds N] [--against SCRIPT]

Rounds alternate between the two sides, and the baseline runs in a process of its own. `--against` names
another baseline: a script that takes `DATA --device D --steps N` and prints the same JSON line.
It needs neither Ray nor Optuna. The baseline needs frames whose sides are multiples of 128.
"""

import argparse
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import baseline
import safetensors.torch
import torch

from tuner.config.recipe_file import load_recipe
from tuner.data.dataset import load_dataset
from tuner.data.images import read_image
from tuner.inference.enhancement import run_enhancement
from tuner.inference.enhancement_plan import plan_enhancement
from tuner.inference.model import Model
from tuner.model.hardware import Hardware
from tuner.system.pipeline import threaded_map
from tuner.training.first_weights import initial_weights
from tuner.training.loop import Trainer
from tuner.training.probe import probe

STEPS = {"phase1_patches_per_s": (128, 32), "phase2_patches_per_s": (256, 8), "adversarial_patches_per_s": (256, 8)}
FLOPS_A_PIXEL = 6.1e9 / 128**2
RECIPE = load_recipe("baseline")


def rate(work, count):
    start = time.perf_counter()
    work()
    return count / (time.perf_counter() - start)


def plain(dataset, device, steps):
    pairs = [torch.stack([baseline.read(p) for p in pair]) for pair in baseline.paths_of(dataset, "combined", "train")]
    generator, critic, rates = baseline.Lmspec().to(device), baseline.discriminator().to(device), {}
    adam, critic_adam = torch.optim.Adam(generator.parameters(), 1e-4), torch.optim.Adam(critic.parameters(), 1e-5)
    workers, warm_up = (8, 20) if device == "cuda" else (0, 1)
    for name, (side, size) in STEPS.items():
        batches = iter(
            torch.utils.data.DataLoader(
                baseline.Patches(pairs, side, 1000 * len(pairs)), size, True, num_workers=workers
            )
        )
        adversary = (critic, critic_adam) if name.startswith("adversarial") else ()
        for count in (warm_up, steps):
            start = time.perf_counter()
            for batch in itertools.islice(batches, count):
                baseline.step(generator, adam, batch.to(device), RECIPE.loss, *adversary)
        rates[name] = steps * size / (time.perf_counter() - start)
    first, *paths = baseline.paths_of(dataset, "combined", "validation")[: 2 * steps + 1]
    baseline.validate(generator, [first])
    rates["validation_frames_per_s"] = rate(lambda: baseline.validate(generator, paths), len(paths))
    rates["enhance_frames_per_s"] = rate(lambda: [baseline.corrected(generator, p) for p, _ in paths], len(paths))
    return rates


def ours(trainer, dataset, scratch):
    speeds = probe(trainer, RECIPE, dataset, "combined", seconds=1.5 if trainer.hardware.is_gpu else 3)
    rates = {name: pixels / side**2 for (name, (side, _)), pixels in zip(STEPS.items(), speeds.pixels)}
    rates["validation_frames_per_s"] = speeds.frames
    for name, prefix, frames in (("baseline", "", 24), ("compact", "compact_", 160)):
        recipe, frames = load_recipe(name), 1024 if trainer.hardware.is_gpu else frames
        weights = safetensors.torch.save({key: value.contiguous() for key, value in initial_weights(recipe).items()})
        model, source = Model(recipe, weights, trainer.hardware), scratch / name
        if not source.exists():
            source.mkdir()
            for number, pair in zip(range(frames), itertools.cycle(dataset.pairs)):
                shutil.copy(dataset.folder / pair.input, source / f"{number}{Path(pair.input).suffix}")
        plan = plan_enhancement(source, scratch / "out", overwrite=True)
        paths = [path for path, _ in plan.images]

        def unwritten(some, model=model):
            for _ in model.correct_all(threaded_map(read_image, some)):
                pass

        unwritten(paths[: frames // 8])
        rates[f"{prefix}enhance_frames_per_s"] = rate(
            lambda m=model, p=plan: run_enhancement(m, p, lambda: None), frames
        )
        rates[f"{prefix}unwritten_frames_per_s"] = rate(lambda p=paths: unwritten(p), frames)
    return rates


def matrix_flops(hardware):
    torch.set_num_threads(hardware.threads)
    side = 8192 if hardware.is_gpu else 2048
    x = torch.randn(side, side, device=hardware.device).to(hardware.dtype)
    return max(rate(lambda: [x @ x for _ in range(5)][-1][0, 0].item(), 10 * side**3) for _ in range(4))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--against", default=__file__)
    parser.add_argument("--device", help=argparse.SUPPRESS)
    parser.add_argument("--steps", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    dataset = load_dataset(args.data)
    if args.device:
        print(json.dumps(plain(dataset, args.device, args.steps)))
        return

    os.environ.setdefault("TUNER_COMPILE", "1")  # As in a long training.
    hardware = Hardware.detect()
    trainer, rounds = Trainer(dataset, hardware), []
    command = [
        sys.executable,
        args.against,
        args.data,
        "--device",
        hardware.device.type,
        "--steps",
        "100" if hardware.is_gpu else "3",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(args.rounds):
            rounds.append((ours(trainer, dataset, Path(scratch)), json.loads(subprocess.check_output(command))))
            print(json.dumps(rounds[-1]), file=sys.stderr, flush=True)
    limit = matrix_flops(hardware)
    print(hardware.describe(), f"matrix products: {limit / 1e12:.2f} TFLOP/s")
    for name in rounds[0][0]:
        against = name if name in rounds[0][1] else "enhance_frames_per_s"
        ratios = sorted(fast[name] / slow[against] for fast, slow in rounds)
        fast, slow = (statistics.median(pair[side][key] for pair in rounds) for side, key in enumerate((name, against)))
        share = f"{fast * STEPS[name][0] ** 2 * FLOPS_A_PIXEL / limit:.0%} of the limit" if name in STEPS else ""
        print(
            f"{name:32}{fast:9.1f} /{slow:8.1f} ={statistics.median(ratios):6.1f}× "
            f"({ratios[0]:.1f} to {ratios[-1]:.1f})  {share}"
        )


if __name__ == "__main__":
    main()
