"""Tiny data, tiny recipes, and ways to run the real command."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
from click.testing import CliRunner
from PIL import Image

from tuner.cli import main
from tuner.config.recipe_file import load_recipe
from tuner.config.yaml_text import dump_yaml

ROOT = Path(__file__).parents[1]
TUNER = [sys.executable, "-m", "tuner"]

TINY = {
    "loss.alpha": 0.1,
    "loss.delta": 0.01,
    "loss.colour": 0.1,
    "phase1.patch": 32,
    "phase1.patches_per_image": 1,
    "phase1.epochs": 3,
    "phase1.batch_size": 4,
    "phase1.lr": 1.5e-3,
    "phase2.patch": 40,
    "phase2.patches_per_image": 1,
    "phase2.epochs": 3,
    "phase2.batch_size": 4,
    "phase2.lr": 4e-4,
    "discriminator.start_epoch": 1,
    "discriminator.lr": 1e-3,
    "schedule.average": 0.5,
}
SEARCH = {
    "loss.beta": {"low": 0.1, "high": 2, "log": True},
    "phase1.lr": {"low": 3e-4, "high": 3e-3, "log": True},
    "phase1.batch_size": [2, 4],
    "loss.delta": {"low": 1e-3, "high": 0.1, "log": True},
}


def tiny_recipe(settings=None):
    return load_recipe("compact", TINY | (settings or {}))


def write_space(path, recipe=None, **keys):
    content = {"recipe": {"base": "compact", **TINY, **(recipe or {})}, **keys}
    if not keys.keys() & {"grid", "recipes"}:
        content = {"search": SEARCH, "trials": 8, "rungs": {"phase1": [1]}} | content
    path.write_text(dump_yaml(content))
    return path


def frame(seed, height=48, width=64):
    """A smooth, reddish picture that is unlike those of other seeds."""
    coarse = np.random.default_rng(seed).uniform(0.3, 1, (6, 8, 1)) * [200, 130, 100]
    return np.array(Image.fromarray(coarse.astype(np.uint8)).resize((width, height), Image.Resampling.BICUBIC))


def faulty(pixels, fault):
    return (pixels * (1.5 if fault == "over" else 0.5)).clip(0, 255).astype(np.uint8)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG")
    return path


def cli(*arguments, code=0):
    """Run the command in this process. Commands that start Ray need `run` or `start`."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


@contextmanager
def without_ray(runner=None):
    """Within this, a sweep's jobs run on one worker in this process, so `cli` can run `sweep` and `resume`."""
    from tuner.workers.capacity import Capacity
    from tuner.workers.messages import Ready
    from tuner.workers.pool import Pool
    from tuner.workers.worker import Worker

    class OneWorker:
        def __init__(self, options, stop, on_note):
            self.stop, self.on_note = stop, on_note

        def session(self, setup):
            self.setup = setup
            return nullcontext()

        def activity(self):
            return self.pool.activity()

        def run(self, driver, tick):
            self.pool = Pool(driver, lambda: Capacity(1, 1, 0, 0), self.stop.check, self.on_note)
            worker = (runner or Worker)(self.setup, 1)
            while tick():
                for slot in self.pool.fill():
                    for message in worker.run(slot.task) if slot.task else [Ready("here", 0, None, False)]:
                        self.pool.report(slot, message)
                        if not tick():
                            return
                    self.pool.vacate(slot)

    with mock.patch("tuner.workers.ray_workers.RayWorkers", OneWorker):
        yield


def cli_json(*arguments):
    return json.loads(cli(*arguments).stdout)


def run(*arguments, code=0, prefix=(), python=False, **options):
    command = [*prefix, *(TUNER[:1] if python else TUNER), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert result.returncode == code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def start(*arguments, prefix=(), python=False, **options):
    command = [*prefix, *(TUNER[:1] if python else TUNER), *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True, **options
    )


def finish(process, code=0):
    output = process.communicate(timeout=400)[0]
    assert process.returncode == code, output
    assert "Traceback" not in output, output
    return output


def wait_until(condition, process=None, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert process is None or process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return value


def text_of(path):
    return path.read_text() if path.exists() else ""


def epochs_recorded(sweep):
    return text_of(sweep / "journal.log").count('"kind":"Trained"')


def workers_started(sweep):
    """The node, pid and GPU of every worker that the sweep has had, in order."""
    found = re.findall(r"Ready\(node='(.*?)', pid=(\d+), gpu=(.*?),", text_of(sweep / "logs" / "sweep.log"))
    return [(node, int(pid), gpu) for node, pid, gpu in found]


def are_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def outcome(sweep):
    """All that must not depend on interruptions: the trials, and the champions' bytes."""
    rows = cli_json("trials", sweep, "--finals", "--format", "json")
    trials = [{key: value for key, value in row.items() if key not in ("seconds", "epochs")} for row in rows]
    return trials, {path.parent.name: path.read_bytes() for path in sweep.glob("champions/*/model.safetensors")}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def needs(condition, what):
    """Skip a test whose tools are absent, except in CI, which installs them all."""
    if not condition:
        (pytest.fail if os.environ.get("TUNER_TEST_SKIP_NOTHING") else pytest.skip)(f"needs {what}")
