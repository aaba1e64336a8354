"""How busy are the workers? The real driver, policy and Ray, with epochs that sleep.

Usage: busy.py [--workers 2 8 32] [--epoch SECONDS] [--seconds N]

Each worker is timed from its first job to the end of the run, which is stopped while trials are plentiful.
"""

import argparse
import math
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import tiny

from tuner.api.requests import SweepRequest
from tuner.config.plugins import NO_PLUGINS
from tuner.config.run_options import RunOptions
from tuner.search.events import Limits, Trained
from tuner.sweep.lifecycle import Run, start_sweep
from tuner.system.pipeline import prefetched
from tuner.system.stopping import Stop, Stopped
from tuner.training.epoch import Epoch
from tuner.workers.ray_workers import RayWorkers


class Sleeper:
    """Like the real worker, it goes on with the next epoch while the last one is being reported."""

    uses_gpu = False

    def __init__(self, seconds, log, setup, threads):
        self._seconds, self._log, self._thread = seconds, log / str(os.getpid()), ThreadPoolExecutor(1)

    def run(self, task):
        yield from prefetched(self._epochs(task), self._thread)

    def _epochs(self, task):
        for number in range(task.last.position + 1 if task.last else 1, task.job.until + 1):
            with self._log.open("a") as log:
                print(time.time(), file=log)
            time.sleep(self._seconds)
            score = 1 - 0.3 / number - 0.05 * (math.log10(task.recipe.phase1.lr) + 3) ** 2
            yield Trained(task.job.trial, Epoch(number, number, score, seconds=self._seconds, weights="none"))


def busy_share(scratch, workers, epoch, seconds):
    (log := scratch / f"log{workers}").mkdir()
    span = []

    def watch(status):
        if not span and sum(worker["doing"] != "starting" for worker in status.workers) == workers:
            span.append(time.time())
        if span and time.time() > span[0] + seconds:
            span.append(time.time())
            raise Stopped("the end of the benchmark")

    sleepers = RayWorkers(RunOptions(workers=workers, gpus_per_worker=0), Stop(), print, partial(Sleeper, epoch, log))
    run = Run(sleepers, Limits(), NO_PLUGINS, Stop(), print, watch, on_end=lambda *_: None)
    space = tiny.write_space(scratch / "space.yaml", {"phase1": {"epochs": 40}}, trials=10_000)
    with suppress(Stopped):
        start_sweep(*SweepRequest(space, scratch / "data", scratch / f"sweep{workers}").planned(), run)
    starts = [[float(line) for line in path.read_text().split()] for path in log.iterdir()]
    assert len(starts) == workers
    asleep = sum(max(0, min(start + epoch, span[1]) - start) for worker in starts for start in worker)
    return asleep / sum(span[1] - worker[0] for worker in starts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", nargs="+", type=int, default=[2, 8, 32])
    parser.add_argument("--epoch", type=float, default=5)
    parser.add_argument("--seconds", type=float, default=90)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["TUNER_CACHE"] = name
        tiny.write_data(Path(name) / "data")
        for workers in args.workers:
            print(
                f"{workers} workers: {busy_share(Path(name), workers, args.epoch, args.seconds):.1%} busy", flush=True
            )


if __name__ == "__main__":
    main()
