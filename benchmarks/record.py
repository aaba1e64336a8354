"""Record real trainings of the spaces in workload/, for replay.py to search.

Usage: record.py DATA [--tasks NETWORK-FAULT ...] [-o FILE]

A task is a space and a fault. Its recipes are the reference and a Sobol sequence, and a few train on more seeds.
Frames are reduced to 128 pixels, and each training has one core. runs.py describes the rows. Only the tuning
tasks have short runs and previews.
"""

import argparse
import multiprocessing
import tempfile
from functools import cache, partial
from pathlib import Path

import pyarrow
import pyarrow.parquet
from PIL import Image
from recorded import HELD_OUT_TASKS, RECORD, TUNING_TASKS, WORKLOAD, sobol_recipes, task_named
from runs import Recorder

from tuner.config.plugins import Plugins
from tuner.data.dataset import list_pairs, load_dataset

SIDE = 128
RECIPES = {"compact": 72, "gains": 72, "paper": 48, "lmspec": 24}
REPEATED, MORE_SEEDS = 3, 2
PAUSES = (1, 3)


@cache
def recorder_on(data):
    return Recorder(load_dataset(data), Plugins.given([WORKLOAD.parents[1] / "examples" / "gains.py"]))


def record(data, job):
    name, number, settings, repeat = job
    base, _ = task_named(name)
    recipe, pauses = (
        base.changed(settings | {"seed": base.seed + 2 * repeat}),
        PAUSES * (name in TUNING_TASKS and not repeat),
    )
    rows = recorder_on(data).runs(recipe, name.split("-")[1], pauses, pauses)
    return [{"task": name, "recipe": number, "seed": recipe.seed, **row, **settings} for row in rows]


def reduce_frames(data, out):
    for name in {name for pair in list_pairs(data)[0] for name in (pair.input, pair.target)}:
        (path := (out / name).with_suffix(".png")).parent.mkdir(parents=True, exist_ok=True)
        Image.open(data / name).resize((SIDE, SIDE), Image.Resampling.LANCZOS).save(path)


def write(rows, path):
    columns = dict.fromkeys(key for row in rows for key in row)
    table = pyarrow.table({column: [row.get(column) for row in rows] for column in columns})
    pyarrow.parquet.write_table(table, path, compression="zstd")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of pairs")
    parser.add_argument("--tasks", nargs="+", default=TUNING_TASKS + HELD_OUT_TASKS)
    parser.add_argument("-o", "--output", type=Path, default=RECORD)
    args = parser.parse_args()
    jobs = [
        (name, number, settings, repeat)
        for name in args.tasks
        for number, settings in enumerate(sobol_recipes(task_named(name)[1], RECIPES[name.split("-")[0]]))
        for repeat in range(1 + MORE_SEEDS * (0 < number <= REPEATED))
    ]
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.get_context("spawn").Pool() as pool:
        reduce_frames(args.data, reduced := Path(scratch))
        load_dataset(reduced)
        rows = []
        for done, found in enumerate(pool.imap(partial(record, reduced), jobs), 1):
            write(rows := rows + found, args.output)
            print(f"{done} of {len(jobs)}", flush=True)


if __name__ == "__main__":
    main()
