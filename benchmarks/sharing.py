"""Do several workers on one GPU get more done than one? Whole phase 1 epochs, with validation and checkpoints.

Usage: sharing.py DATA [--workers N] [--recipe NAME] [--epochs N]
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

from tuner.config.recipe_file import load_recipe
from tuner.data.dataset import load_dataset
from tuner.model.hardware import Hardware
from tuner.training.checkpoint import saved_epochs
from tuner.training.loop import Trainer


def work(args, number, barrier):
    trainer, recipe, alone = Trainer(load_dataset(args.data), Hardware.detect()), load_recipe(args.recipe), None
    with tempfile.TemporaryDirectory() as folder:

        def train(epochs):
            list(saved_epochs(trainer, recipe, "combined", after=None, until=epochs, folder=Path(folder), prefix="x"))

        train(1)
        for workers in range(1, args.workers + 1):
            barrier.wait()
            start = time.perf_counter()
            if number < workers:
                train(args.epochs)
            barrier.wait()
            rate = workers * args.epochs / (time.perf_counter() - start)
            if number == 0:
                alone = alone or rate
                print(f"{workers} workers: {rate:.2f} epochs a second, {rate / alone:.2f}×", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--recipe", default="baseline")
    parser.add_argument("--epochs", type=int, default=6)
    args, context = parser.parse_args(), multiprocessing.get_context("spawn")
    barrier = context.Barrier(args.workers)
    processes = [context.Process(target=work, args=(args, number, barrier)) for number in range(args.workers)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
