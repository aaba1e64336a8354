"""What a combined model gains on frames with both faults by training on some, and what that costs it on single faults.

Usage: both_faults.py DATA OUT [--shares X ...] [--split S] [--seeds N ...] [--set KEY=VALUE ...]

DATA's training targets go through `data synth --both X`, and `compact` trains a combined model on the result. It is
scored on pairs made from the targets of another split: with both faults, and with each alone. Models stay in OUT.
"""

import argparse
import statistics
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import yaml
from skimage.metrics import peak_signal_noise_ratio

import tuner
from tuner.data.dataset import load_dataset
from tuner.data.exposure import simulate_both_faults, simulate_fault
from tuner.data.pair import FAULTS
from tuner.data.synthesis import write_pairs


def targets(data, split):
    dataset = load_dataset(data)
    return [dataset.store.image(row) for row in np.unique(dataset.rows("combined", split)[:, 1])]


def scores(args, run):
    share, seed = run
    settings = {key: yaml.safe_load(value) for key, value in (each.split("=") for each in args.set)}
    out = args.out / "-".join([f"model-{share}-{seed}", *args.set])
    model = tuner.load_model(
        tuner.train("compact", args.out / f"pairs-{share}", "combined", out, settings=settings | {"seed": seed}).model
    )
    random, good, found = np.random.default_rng(1), targets(args.data, args.split), {}
    makers = {fault: [partial(simulate_fault, fault=fault)] for fault in FAULTS}
    makers["both"] = [partial(simulate_both_faults, greater=fault) for fault in FAULTS]
    for name, kinds in makers.items():
        pairs = [(frame, make(frame, random=random)) for frame in good for make in kinds]
        before = statistics.fmean(peak_signal_noise_ratio(frame, faulty) for frame, faulty in pairs)
        after = statistics.fmean(peak_signal_noise_ratio(frame, model(faulty)) for frame, faulty in pairs)
        found[name] = f"{before:.2f} → {after:.2f}"
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--shares", nargs="+", type=float, default=[0, 0.5])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--split", default="test")
    parser.add_argument("--set", nargs="+", default=[])
    args = parser.parse_args()
    frames = {Path(f"{index}"): frame.copy for index, frame in enumerate(targets(args.data, "train"))}
    for share in args.shares:
        if not (pairs := args.out / f"pairs-{share}").exists():
            write_pairs(frames, pairs, 0, share)
    runs = [(share, seed) for seed in args.seeds for share in args.shares]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for (share, seed), found in zip(runs, pool.map(partial(scores, args), runs)):
            print(f"--both {share}, seed {seed}: PSNR {found}", flush=True)


if __name__ == "__main__":
    main()
