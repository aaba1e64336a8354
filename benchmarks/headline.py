"""The race: how small a share of a stock sweep's wall clock does `tuner sweep` need for as good a model?

Usage: headline.py DATA [--subsets S ...] [--seeds N ...] [--workers N] [--split S] [--same-recipe] [-o FILE]

For each seed and subset, stock_sweep.py searches stock.yaml with ten trainings' worth of epochs. Then `tuner sweep`
searches headline.yaml, and is stopped at a tenth of that time. Clocks start with the process. A side's pick, at any
moment, is the saved weights with the best validation SSIM so far. Picks are scored afterwards, off the clock, and
the two sides' means over all runs are compared. Tune the spaces with `--split validation`, and on other seeds.

With `--same-recipe`, both sides search same_recipe.yaml, so that only the engine and the search differ.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tuner.config.space_file import load_space
from tuner.data.dataset import load_dataset
from tuner.inference.evaluation import score_model
from tuner.inference.model import Model
from tuner.model.hardware import Hardware

OURS, STOCK = Path(__file__).with_suffix(".yaml"), Path(__file__).with_name("stock.yaml")
TRAININGS = 10
SAME = Path(__file__).with_name("same_recipe.yaml")
RATIOS, SAME_RATIOS = (10, 12, 15, 20, 25, 30, 40), (3, 4, 5, 6, 8)
STOPPED = 75
EPOCH_IN_JOURNAL = re.compile(r'"trial":(\d+),"epoch":\{[^}]*?"score":([^,]+),[^}]*?"weights":"([^"]+)"')


@dataclass(frozen=True)
class Epoch:
    seconds: float
    trial: object
    score: float
    weights: bytes


def stock(args, subset, seed, scratch):
    budget = TRAININGS * load_space(args.stock).studies[subset].base.epochs
    script = [sys.executable, STOCK.with_name("stock_sweep.py")]
    command = [*script, args.stock, args.data, subset, str(args.workers), str(budget), scratch, f"seed={seed}"]
    start, epochs = time.monotonic(), []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for row in (json.loads(line) for line in process.stdout if line.startswith('{"trial"')):
            epochs.append(
                Epoch(time.monotonic() - start, row["trial"], row["score"], Path(row["weights"]).read_bytes())
            )
    assert len(epochs) == budget, "the stock sweep ended early"
    return epochs


def ours(args, subset, seed, scratch, seconds):
    out = scratch / "sweep"
    command = [
        sys.executable,
        "-m",
        "tuner",
        "sweep",
        args.ours,
        "--data",
        args.data,
        "--out",
        out,
        "--subsets",
        subset,
    ]
    command += [f"--set=seed={seed}", f"--workers={args.workers}", "--gpus-per-worker=0"]
    start, epochs, journal = time.monotonic(), [], out / "journal.log"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and time.monotonic() - start < seconds:
            time.sleep(0.1)
            found = EPOCH_IN_JOURNAL.findall(journal.read_text() if journal.exists() else "")
            for trial, score, name in found[len(epochs) :]:
                weights = (out / "checkpoints" / name).read_bytes()
                epochs.append(Epoch(time.monotonic() - start, int(trial), float(score), weights))
        process.terminate()
    assert process.returncode in (0, STOPPED), "the sweep failed"
    return epochs


def race(args, dataset, subset, seed):
    recipe, hardware = load_space(args.ours).studies[subset].base, Hardware.detect()

    def pick(epochs, seconds):
        held = [epoch for epoch in epochs if epoch.seconds <= seconds]
        if not held:
            return None
        best = max(held, key=lambda epoch: epoch.score)
        scores = score_model(Model(recipe, best.weights, hardware), dataset, subset, args.split, in_full=False)
        means = {key: statistics.fmean(statistics.fmean(of[key]) for of in scores.values()) for key in ("ssim", "psnr")}
        return means | {"validation": best.score, "trial": best.trial, "trials": len({epoch.trial for epoch in held})}

    with tempfile.TemporaryDirectory() as scratch:
        theirs = stock(args, subset, seed, Path(scratch))
        seconds = theirs[-1].seconds
        product = ours(args, subset, seed, Path(scratch), seconds / min(args.ratios))
    row = {"subset": subset, "seed": seed, "seconds": seconds, "stock": pick(theirs, seconds)}
    return row | {"ours": {str(ratio): pick(product, seconds / ratio) for ratio in args.ratios}}


def summary(rows):
    target = statistics.fmean(row["stock"]["ssim"] for row in rows)
    yield f"stock: SSIM {target:.4f} in {statistics.fmean(row['seconds'] for row in rows):.0f} s, over {len(rows)} runs"
    for ratio in rows[0]["ours"]:
        if not all(row["ours"][ratio] for row in rows):
            yield f"ours in 1/{ratio} of that: some runs had saved no epoch yet"
            continue
        gains = [row["ours"][ratio]["ssim"] - row["stock"]["ssim"] for row in rows]
        gain, error = (
            statistics.fmean(gains),
            statistics.stdev(gains) / len(gains) ** 0.5 if gains[1:] else float("nan"),
        )
        ahead = sum(each >= 0 for each in gains)
        yield f"ours in 1/{ratio} of that: {target + gain:.4f}, {gain:+.4f} ± {error:.4f}, ahead in {ahead}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--subsets", nargs="+", default=["over", "under"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[31, 32, 33, 34, 35])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--split", default="test")
    parser.add_argument("-o", "--output", type=Path, help="write a JSON line for each run")
    parser.add_argument("--same-recipe", action="store_true")
    args = parser.parse_args()
    args.ours, args.stock, args.ratios = (SAME, SAME, SAME_RATIOS) if args.same_recipe else (OURS, STOCK, RATIOS)
    dataset, rows = load_dataset(args.data), []  # The store is built before any clock starts.
    for seed in args.seeds:
        for subset in args.subsets:
            rows.append(race(args, dataset, subset, seed))
            print(json.dumps(rows[-1]), file=sys.stderr, flush=True)
            if args.output:
                args.output.write_text("".join(json.dumps(row) + "\n" for row in rows))
    print("\n".join(summary(rows)))


if __name__ == "__main__":
    main()
