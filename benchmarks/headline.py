"""Wall clock to a given validation SSIM: the product against a stock sweep, each from the start of its process.

This script has never been run.

Usage: headline.py DATA [--subset S] [--seeds N] [--workers N] [--set KEY=VALUE]...

The stock side is baseline.py's training under `OptunaSearch` and `ASHAScheduler`, with warm workers, the same
space and the same first recipe. It gets ten full trainings' worth of epochs, and its best score is the target.
The product runs the space as it stands. If its search ends below the target, it is resumed with twice the
trials, on the same clock, until it has taken as long as the whole stock sweep.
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
from pathlib import Path

SPACE = Path(__file__).with_suffix(".yaml")
TRAININGS = 10


def stock_sweep(args):
    """Print each epoch's score as it comes. Ray is started as the product starts it, which costs no speed."""
    from tuner.config.recipe_file import parse_assignments
    from tuner.config.space_file import load_space
    from tuner.data.dataset import list_pairs
    from tuner.runtime.capacity import Demand
    from tuner.runtime.connection import connected

    space = load_space(SPACE, parse_assignments(args.set))
    base, pairs = (
        space.studies[args.subset].base,
        [p for p in list_pairs(args.data)[0] if args.subset in (p.fault, "combined")],
    )
    train, validation = (
        [(args.data.absolute() / p.input, args.data.absolute() / p.target) for p in pairs if p.split == s]
        for s in ("train", "validation")
    )
    with connected(None, Demand(args.workers, 0)) as connection, tempfile.TemporaryDirectory() as scratch:
        import baseline
        import ray
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        threads = connection.threads

        def trial(settings):
            baseline.torch.set_num_threads(threads)
            for score in baseline.train(base.changed(settings), train, validation):
                tune.report({"ssim": score})

        class Show(tune.Callback):
            def on_trial_result(self, iteration, trials, trial, result, **info):
                print(json.dumps({"score": result["ssim"]}), flush=True)

        ray.cloudpickle.register_pickle_by_value(baseline)
        search = OptunaSearch(points_to_evaluate=[{key: base.settings()[key] for key in space.search}], seed=base.seed)
        asha = ASHAScheduler(max_t=base.epochs, grace_period=2, reduction_factor=3)
        tune.Tuner(
            trial,
            param_space={
                k: tune.choice(d.choices) if d.choices else tune.loguniform(d.low, d.high)
                for k, d in space.search.items()
            },
            tune_config=tune.TuneConfig("max", "ssim", search, asha, -1, args.workers, reuse_actors=True),
            run_config=tune.RunConfig(storage_path=scratch, callbacks=[Show()], verbose=0),
        ).fit()


def time_stock(arguments, epochs):
    """The best score, when it was first reached, and the whole sweep's seconds."""
    start, seen = time.monotonic(), []
    with subprocess.Popen(
        [sys.executable, __file__, "--stock", *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        for line in process.stdout:
            if line.startswith(b'{"score'):
                seen.append((json.loads(line)["score"], time.monotonic() - start))
            if len(seen) == epochs:
                process.kill()
                break
    assert len(seen) == epochs, "the stock sweep ended early"
    time.sleep(3)  # Its Ray is cleared away before the other side starts.
    return *max(seen, key=lambda pair: pair[0]), seen[-1][1]


def time_ours(args, settings, trials, target, patience):
    """When the target was first reached, when the sweep had finished with its finals, and the best score."""
    with tempfile.TemporaryDirectory() as scratch:
        out, start, reached, best = Path(scratch, "sweep"), time.monotonic(), math.inf, 0
        command = ["sweep", SPACE, "--data", args.data, "--out", out, "--subsets", args.subset, *settings]
        for extension in range(1, 100):
            command = [
                sys.executable,
                "-m",
                "tuner",
                *command,
                "--workers",
                str(args.workers),
                "--gpus-per-worker",
                "0",
            ]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                while process.poll() is None and reached == math.inf:
                    time.sleep(0.25)
                    journal = (out / "journal.log").read_text() if (out / "journal.log").exists() else ""
                    searches = journal.split('"kind":"Closed"')
                    best = max([best, *map(float, re.findall(r'"score":([\d.]+),', "".join(searches[:extension])))])
                    if best >= target:
                        reached = time.monotonic() - start
                    elif len(searches) > extension or time.monotonic() - start > patience:
                        process.terminate()
                        break
            assert process.returncode in (0, 75)
            if reached < math.inf or time.monotonic() - start > patience:
                break
            command = ["resume", out, "--trials", str(trials * 2**extension)]
        return reached, time.monotonic() - start if reached < math.inf else math.inf, best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--subset", default="under")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--stock", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.stock:
        return stock_sweep(args)
    from tuner.config.recipe_file import parse_assignments
    from tuner.config.space_file import load_space
    from tuner.data.dataset import load_dataset

    load_dataset(args.data)
    space, ratios = load_space(SPACE, parse_assignments(args.set)), []
    for seed in range(args.seeds):
        settings = [f"--set={assignment}" for assignment in (*args.set, f"seed={seed}")]
        arguments = [args.data, "--subset", args.subset, "--workers", str(args.workers), *settings]
        target, theirs, whole = time_stock(arguments, TRAININGS * space.studies[args.subset].base.epochs)
        ours, with_finals, best = time_ours(args, settings, space.trials, target, whole)
        ratios.append((theirs / ours, theirs / with_finals))
        print(
            f"seed {seed}: stock reached {target:.4f} after {theirs:.0f} s of {whole:.0f}; "
            f"ours reached {best:.4f} after "
            f"{ours:.0f} s ({ratios[-1][0]:.1f}×), "
            f"and had finished its finals after {with_finals:.0f} s ({ratios[-1][1]:.1f}×)",
            flush=True,
        )
    return print("median: {:.1f}×, or {:.1f}× with finals".format(*map(statistics.median, zip(*ratios))))


if __name__ == "__main__":
    main()
