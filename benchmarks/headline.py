"""Wall clock to a given validation SSIM: the product against a stock sweep, each from the start of its process.

Usage: headline.py DATA [--subset S] [--seeds N ...] [--workers N] [--set KEY=VALUE]...

The stock side is stock_sweep.py. It gets ten full trainings' worth of epochs, and its best score is the target.
The product runs `tuner sweep` on the same space, finals and all. If that ends below the target, it is resumed with
twice the trials, until it has searched for half as long as stock took. Neither the finals' scores nor their time
count towards reaching the target. The figure with finals is the whole wall clock, up to the end of the last call.
"""

import argparse
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tuner.config.recipe_file import parse_assignments
from tuner.config.space_file import load_space
from tuner.data.dataset import load_dataset
from tuner.results.folder import SweepFolder
from tuner.results.journal import read_state

SPACE = Path(__file__).with_suffix(".yaml")
TRAININGS = 10
EPOCH_IN_JOURNAL = re.compile(r'"trial":(\d+),"epoch":\{[^}]*?"score":([^,]+),')


@dataclass
class Side:
    epochs: list[tuple[float, object, float]]
    """When each epoch of the search ended, its trial and its score."""
    seconds: float

    @property
    def best(self):
        return max(score for *_, score in self.epochs)

    def reached(self, target):
        """The seconds and the epochs that it took."""
        firsts = ((at, count) for count, (at, _, score) in enumerate(self.epochs, 1) if score >= target)
        return next(firsts, (math.inf, math.inf))

    def describe(self, target):
        at, count = self.reached(target)
        trials = len({trial for _, trial, _ in self.epochs})
        outcome = f"at the target after {at:.0f} s and {count} epochs" if at < math.inf else "below the target"
        return f"{outcome}; best {self.best:.5f} in {trials} trials, {len(self.epochs)} epochs and {self.seconds:.0f} s"


def stock(args, settings, budget):
    command = [sys.executable, SPACE.with_name("stock_sweep.py"), SPACE, args.data, args.subset, str(args.workers)]
    start, epochs = time.monotonic(), []
    with subprocess.Popen([*command, str(budget), *settings], stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if line.startswith('{"trial"'):
                epochs.append((time.monotonic() - start, *json.loads(line).values()))
    assert len(epochs) == budget, "the stock sweep ended early"
    return Side(epochs, epochs[-1][0])


def ours(args, settings, trials, target, patience):
    with tempfile.TemporaryDirectory() as scratch:
        out, start, seen = Path(scratch, "sweep"), time.monotonic(), []
        journal, in_finals = out / "journal.log", 0
        command = ["sweep", SPACE, "--data", args.data, "--out", out, "--subsets", args.subset]
        command += [f"--set={setting}" for setting in settings]
        while True:
            command = [sys.executable, "-m", "tuner", *command, f"--workers={args.workers}", "--gpus-per-worker=0"]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                while process.poll() is None:
                    time.sleep(0.5)
                    found = EPOCH_IN_JOURNAL.findall(journal.read_text() if journal.exists() else "")
                    now = time.monotonic() - start - in_finals
                    seen += [(now, int(trial), float(score)) for trial, score in found[len(seen) :]]
            assert process.returncode == 0, "the sweep failed"
            seconds = time.monotonic() - start
            study = read_state(SweepFolder.open(out)).studies[args.subset]
            assert len(seen) == study.epochs, "some of the journal's epochs were not seen"
            searched = {trial.number for trial in study.searched}
            side = Side([epoch for epoch in seen if epoch[1] in searched], seconds)
            if side.best >= target or side.epochs[-1][0] > patience:
                return side
            trials, in_finals = 2 * trials, seconds - side.epochs[-1][0]
            command = ["resume", out, f"--trials={trials}"]


def describe(ratio, with_finals):
    return f"{ratio:.1f}×, or {with_finals:.1f}× with finals" if ratio else "under 2×"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--subset", default="under")
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22, 23])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    load_dataset(args.data)  # The store is built before any clock starts.
    space, ratios = load_space(SPACE, parse_assignments(args.set)), []
    for seed in args.seeds:
        settings = [*args.set, f"seed={seed}"]
        theirs = stock(args, settings, TRAININGS * space.studies[args.subset].base.epochs)
        target, (seconds, _) = theirs.best, theirs.reached(theirs.best)
        print(f"seed {seed}, stock: {theirs.describe(target)}", flush=True)
        product = ours(args, settings, space.trials, target, seconds / 2)
        print(f"seed {seed}, ours:  {product.describe(target)}")
        ratios.append((seconds / product.reached(target)[0], seconds / product.seconds * (product.best >= target)))
        print(f"seed {seed}: {describe(*ratios[-1])}", flush=True)
        print(json.dumps({"stock": theirs.epochs, "ours": product.epochs}), file=sys.stderr)
    print(f"median: {describe(*map(statistics.median, zip(*ratios)))}")


if __name__ == "__main__":
    main()
