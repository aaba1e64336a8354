"""Kill the driver, the worker or the node of a one-worker sweep at random moments, and compare the outcome.

Usage: chaos.py [--kills N] [--seed N]

Every resume must work. No kill may cost more than the epoch in progress and one that was being saved, and
the champions must be bit-identical to an uninterrupted sweep's. Only processes started here are killed.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import tiny

import tuner

# Loaded by every worker, so that epochs are counted as they start, and not by the journal that is on trial.
WITNESS = """
import os, sys
def witness(event, arguments):
    if event == "import" and arguments[0] == "tuner.training.checkpoint":
        from tuner.training.engine import Engine
        start = Engine.start_epoch
        def counted(*arguments):
            with open(os.environ["CHAOS_LOG"], "a") as log:
                log.write(".")
            start(*arguments)
        Engine.start_epoch = counted
sys.addaudithook(witness)
"""


class Sweep:
    def __init__(self, scratch, name):
        self.scratch, self.out, self.log = scratch, scratch / name, scratch / f"{name}.epochs"
        self.log.touch()
        self.launch()

    def launch(self):
        fresh = ["sweep", self.scratch / "space.yaml", "--data", self.scratch / "data", "--out", self.out]
        arguments = ["resume", self.out] if (self.out / "sweep.yaml").exists() else fresh
        environment = os.environ | {
            "PYTHONPATH": f"{self.scratch}:{os.environ.get('PYTHONPATH', '')}",
            "CHAOS_LOG": str(self.log),
        }
        with (self.scratch / "output").open("a") as output:
            command = [sys.executable, "-m", "tuner", *arguments, "--workers", "1"]
            self.driver = subprocess.Popen(command, stdout=output, stderr=output, env=environment)

    def started(self):
        return self.log.stat().st_size

    def repeated(self):
        recorded = tuner.open_sweep(self.out).status().studies.values() if (self.out / "sweep.yaml").exists() else ()
        return self.started() - sum(study.epochs for study in recorded)

    def outcome(self):
        assert self.driver.wait() == 0, (self.scratch / "output").read_text()[-3000:]
        trials = [row | {"seconds": 0} for row in tuner.open_sweep(self.out).trials(finals=True)]
        return trials, {path.parent.name: path.read_bytes() for path in self.out.glob("champions/*/model.safetensors")}

    def kill(self, victim):
        family = psutil.Process(self.driver.pid).children(recursive=True)
        doomed = {"driver": [], "node": family, "worker": [p for p in family if p.name().startswith("ray::_Worker")]}
        if victim != "worker":
            self.driver.kill()
        for process in doomed[victim]:
            with suppress(psutil.NoSuchProcess):
                if "tuner.workers.janitor" not in process.cmdline():
                    process.kill()
        if victim != "worker":
            self.driver.wait()
            _, alive = psutil.wait_procs(family, 15)
            assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive), alive


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    dice = random.Random(args.seed)
    with tempfile.TemporaryDirectory() as name:
        scratch, os.environ["TUNER_CACHE"] = Path(name), name
        (scratch / "sitecustomize.py").write_text(WITNESS)
        tiny.write_data(scratch / "data")
        tiny.write_space(scratch / "space.yaml", trials=12, finals={"candidates": 1, "seeds": 2})
        calm = Sweep(scratch, "calm")
        expected = calm.outcome()
        assert calm.started() and not calm.repeated()

        sweep, victims, costs = Sweep(scratch, "chaos"), Counter(), Counter()
        for left in range(args.kills, 0, -1):
            victim, before, mark = (
                dice.choice(["driver", "worker", "node"]),
                sum(k * n for k, n in costs.items()),
                sweep.started(),
            )
            if victim != "worker" and dice.random() < 0.2:  # While it is starting.
                time.sleep(dice.uniform(0, 6))
            else:
                mark += dice.randint(3, max(3, int(1.7 * (calm.started() + before - mark) / (left + 1))))
                while sweep.started() < mark and sweep.driver.poll() is None:
                    time.sleep(0.005)
                time.sleep(dice.uniform(0, 0.15))
            assert sweep.driver.poll() is None, (scratch / "output").read_text()[-3000:]
            sweep.kill(victim)
            time.sleep(0.5)
            victims[victim] += 1
            costs[sweep.repeated() - before] += 1
            print(f"killed the {victim} at epoch {sweep.started()} of {calm.started()}", file=sys.stderr, flush=True)
            if victim != "worker":
                sweep.launch()
        is_same = sweep.outcome() == expected
        print(f"kills: {dict(victims)}; kills by epochs repeated: {dict(sorted(costs.items()))}")
        print(f"{sweep.repeated()} of {calm.started()} epochs repeated; trials and champions identical: {is_same}")
        sys.exit(not is_same or max(costs) > 2)


if __name__ == "__main__":
    main()
