"""A plug-in's training against the same steps in a plain PyTorch loop, and a worker's memory over many widths.

Usage: plugin.py DATA [--rounds N]

The plain loop gets every core, float32, Adam and the same loss, which at γ = 0 is L1 alone, with
 its batches already in memory.
"""

import argparse
import statistics
import time
from pathlib import Path

import psutil
import torch
from torch.nn import functional

from tuner.config.plugins import Plugins
from tuner.config.recipe_file import load_recipe
from tuner.data.dataset import load_dataset
from tuner.model.hardware import Hardware
from tuner.model.losses import ssim_loss
from tuner.training.loop import Trainer, TrainingState
from tuner.training.probe import probe

ROOT = Path(__file__).parents[1]
PLUGINS = Plugins([ROOT / "examples" / "gains.py", ROOT / "tests" / "training" / "awkward.py"])
NETWORKS = [{"name": "Gains", "args": {"width": 32}}, {"name": "Awkward", "args": {"widths": [16, 32]}, "output": 1}]
SETTINGS = {"optimiser": {"name": "adam", "clip": None, "weight_decay": 0}, "phase2.epochs": 0}


def plain_rate(recipe, hardware, seconds=1.5):
    torch.set_num_threads(hardware.threads)
    network = PLUGINS.find(recipe.model.name, "network")(**recipe.model.args).to(hardware.device)
    adam, phase = torch.optim.Adam(network.parameters(), 1e-4), recipe.phase1
    target = torch.rand(phase.batch_size, 3, phase.patch, phase.patch, device=hardware.device)
    times = []
    while len(times) < 4 or times[-1] < times[1] + seconds:
        output = network(target / 2)
        image = output if recipe.model.output is None else output[recipe.model.output]
        loss = functional.l1_loss(image, target)
        if recipe.loss.gamma:
            loss = loss + ssim_loss(image, target)
        adam.zero_grad()
        loss.backward()
        adam.step()
        loss.item()
        times.append(time.perf_counter())
    return phase.batch_size * phase.patch**2 * (len(times) - 2) / (times[-1] - times[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    dataset, hardware = load_dataset(args.data), Hardware.detect()
    trainer = Trainer(dataset, hardware, plugins=PLUGINS)
    for network in NETWORKS:
        for patch, batch_size, gamma in ((64, 16, 1), (512, 2, 1), (64, 16, 0), (512, 2, 0)):
            shape = {"model": network, "phase1.patch": patch, "phase1.batch_size": batch_size, "loss.gamma": gamma}
            recipe = load_recipe("compact", SETTINGS | shape)
            rounds = range(args.rounds)
            ratios = [probe(trainer, recipe, dataset, "under").pixels[0] / plain_rate(recipe, hardware) for _ in rounds]
            print(f"{network['name']}, {batch_size} × {patch}², γ = {gamma}: {statistics.median(ratios):.2f}×")
    sizes = []
    for width in [16 + 7 * number % 48 for number in range(40)]:
        recipe = load_recipe("compact", {"model": {"name": "Gains", "args": {"width": width}}, "phase1.patches": 32})
        next(trainer.epochs(recipe, "under", TrainingState(), 1))
        memory = psutil.Process().memory_info()
        sizes.append(round((memory.rss - memory.shared) / 1e6))
    print("MB after 10, 20, 30 and 40 widths:", sizes[9::10])


if __name__ == "__main__":
    main()
