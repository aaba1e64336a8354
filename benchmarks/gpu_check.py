"""Everything that needs a GPU, in under ten minutes: its tests, both fast recipes and the engine benchmark.

Usage: gpu_check.py [--data DATA] [-o FILE] [--minutes N] [--allow-cpu] [--set KEY=VALUE]...

It needs neither Ray nor Optuna, and runs from a checkout that is not installed. Without DATA it makes pairs from
scikit-image's photographs, which serve for speeds but not for scores. FILE is rewritten after each part, so it keeps
what was measured if a later part fails or runs out of time. The exit code is 0 only if every part passed.
`--allow-cpu` tries the script itself, and `--set` then shortens the recipes.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

from tuner import __version__
from tuner.data.dataset import load_dataset
from tuner.data.synthesis import write_pairs
from tuner.model.hardware import Hardware

ROOT = Path(__file__).parents[1]


def made_up_data(out):
    def frame(number):
        photograph = Image.fromarray((skimage.data.immunohistochemistry, skimage.data.astronaut)[number % 2]())
        return np.array(photograph.rotate(9 * number, Image.Resampling.BILINEAR))

    write_pairs({Path(str(number)): lambda number=number: frame(number) for number in range(40)}, out, 0)
    return out


def parts(data, scratch, settings):
    """Each part's name, its arguments to Python, and the most of the time left that it may take."""
    yield "tests", ["-m", "pytest", "-q", "-rfEs", "--tb=short", "tests/training/test_cuda.py"], 0.4
    for recipe in ("compact", "lmspec-fast"):
        train = ["train", recipe, "--data", data, "--subset", "under", "--out", scratch / recipe, "--json"]
        yield recipe, ["-m", "tuner", *train, *(f"--set={setting}" for setting in settings)], 0.3
    yield "engine", ["benchmarks/engine.py", data, "--rounds", "1"], 1


def run(arguments, seconds):
    start, pipe = time.monotonic(), subprocess.PIPE
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, cwd=ROOT, stdout=pipe, stderr=pipe, text=True, start_new_session=True) as process:
        try:
            output, errors = process.communicate(timeout=seconds)
            outcome = "failed" if process.returncode else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)  # Its compilers and data loaders too.
            (output, errors), outcome = process.communicate(), "out of time"
    if outcome == "passed" and "Training without" in errors:
        outcome = "fell back"
    if outcome == "passed" and " skipped in " in output:
        outcome = "skipped"
    elapsed = round(time.monotonic() - start, 1)
    return {"outcome": outcome, "seconds": elapsed, "output": output.splitlines(), "errors": errors.splitlines()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument("--allow-cpu", action="store_true")
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    deadline, hardware = time.monotonic() + 60 * args.minutes, Hardware.detect()
    if not (hardware.is_gpu or args.allow_cpu):
        sys.exit("torch sees no GPU here, so nothing was checked.")
    source = str(args.data or "made from scikit-image's photographs")
    figures = {"version": __version__, "hardware": hardware.describe(), "data": source, "parts": {}}
    with tempfile.TemporaryDirectory() as scratch:
        if not args.data:
            os.environ["TUNER_CACHE"] = scratch
        data = args.data.absolute() if args.data else made_up_data(Path(scratch, "data"))
        load_dataset(data)  # The store is built before any clock starts.
        for name, arguments, share in parts(data, Path(scratch), args.set):
            figures["parts"][name] = part = run(arguments, share * (deadline - time.monotonic()))
            args.output.write_text(json.dumps(figures, indent=2, ensure_ascii=False) + "\n")
            print(f"{name}: {part['outcome']}, {part['seconds']} s", *part["output"], sep="\n  ", flush=True)
    print(f"The figures, and any errors, are in {args.output}")
    sys.exit(any(part["outcome"] != "passed" for part in figures["parts"].values()))


if __name__ == "__main__":
    main()
