"""Wall clock and peak private memory of every command and Python call, on small and large inputs.

Usage: commands.py [reading] [data] [models] [compare] [memory] [start] [--data DATA]

`reading` uses sweeps of 200 and 2,000 trials that the real policy has written, on made-up curves.
`data` uses 2,200 and 22,000 small pairs. `start` times `sweep` up to its first training step, and `memory`
trains the paper's generator at the `paper` space's largest batches. Both use DATA if it is given.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import psutil
import tiny
from PIL import Image

import tuner
from tuner.api.requests import SweepRequest
from tuner.config.space_file import load_space
from tuner.search.events import Limited, Limits
from tuner.search.simulation import simulate
from tuner.sweep import creation
from tuner.sweep.journal import open_ledger
from tuner.system.lease import Lease


def measure(label, *arguments):
    start, peak = time.perf_counter(), 0
    command = [sys.executable, *(["-m", "tuner"] * (arguments[0] != "-c")), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = psutil.Process(process.pid).memory_info()
                peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.01)
    assert process.returncode == 0, command
    print(f"{label:52}{time.perf_counter() - start:7.2f} s{peak / 1e6:7.0f} MB", flush=True)


def simulated_sweep(scratch, trials):
    folder, dataset = SweepRequest("paper", scratch / "data", scratch / f"sweep{trials}", ["over"]).planned()
    creation.write_folder(folder, dataset)

    def curve(_, trial, epoch):
        rates = sum((math.log10(trial.params[f"phase{n}.lr"]) + 3.5) ** 2 for n in (1, 2)[: 1 + (epoch > 40)])
        return 0.9 - 0.3 / (1 + epoch) - 0.02 * rates

    with Lease(folder.path) as lease:
        ledger = open_ledger(folder, lease)
        ledger.record_for_sweep(Limited(Limits(trials)))
        for _ in simulate(ledger, 32, curve):
            if ledger.state.is_closed(ledger.state.studies["over"]):
                break
    (folder.path / "champions").mkdir()
    folder.champion("over").symlink_to(scratch / "model")
    return folder.path


def reading(scratch, _):
    measure("--help", "--help")
    for trials in (200, 2000):
        sweep = simulated_sweep(scratch, trials)
        for command in (["status"], ["trials"], ["best"], ["export", "--subset", "over"], ["report"]):
            measure(f"{command[0]}, {trials} trials", *command, sweep)
        measure(
            f"trials --epochs to Parquet, {trials} trials", "trials", sweep, "--epochs", "-o", scratch / "e.parquet"
        )
        measure(
            f"open_sweep().trials(), {trials} trials", "-c", f"import tuner; tuner.open_sweep({str(sweep)!r}).trials()"
        )
        print(f"the report has {(sweep / 'report.html').stat().st_size / 1e6:.1f} MB")


def data(scratch, _):
    for pairs in (2200, 22_000):
        folder = tiny.write_data(scratch / f"data{pairs}", pairs // 2)
        measure(f"data check, {pairs} pairs, building the store", "data", "check", folder)
        measure(f"data check, {pairs} pairs, again", "data", "check", folder)
        settings = [
            "phase1.patch=32",
            "phase1.patches_per_image=1",
            "phase1.batch_size=64",
            "phase1.epochs=1",
            "phase2.epochs=0",
        ]
        train = ["train", "compact", "--data", folder, "--subset", "over", "--out", scratch / f"model{pairs}"]
        measure(f"train for one epoch and score, {pairs} pairs", *train, *(f"--set={setting}" for setting in settings))


def models(scratch, _):
    def picture(width, height):
        return Image.open(next((scratch / "data").rglob("*.png"))).resize((width, height), Image.Resampling.BICUBIC)

    model = scratch / "model"
    for width, height, count in ((512, 512, 1), (512, 512, 400), (3840, 2160, 1), (3840, 2160, 12)):
        (folder := scratch / f"frames{width}-{count}").mkdir()
        for number in range(count):
            picture(width, height).save(folder / f"{number}.jpg")
        measure(f"enhance, {count} frames of {width} × {height}", "enhance", model, folder, f"{folder}-out")
    for count in (100, 1000):
        with av.open(str(video := scratch / f"video{count}.mp4"), "w") as container:
            stream = container.add_stream("libx264", 25, {"preset": "ultrafast"}, width=720, height=576)
            still = np.array(picture(720, 576))
            for number in range(count):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(still, number, 1), "rgb24")))
            container.mux(stream.encode())
        measure(
            f"enhance, a video of {count} frames of 720 × 576", "enhance", model, video, scratch / f"out{count}.mp4"
        )
    measure("evaluate, 4 small pairs", "evaluate", model, "--data", scratch / "data")
    measure("data synth, 400 frames of 512 × 512", "data", "synth", scratch / "frames512-400", scratch / "synth")
    measure("onnx", "onnx", model, "-o", scratch / "model.onnx")
    loaded, still = tuner.load_model(model), np.array(picture(512, 512))
    times = [time.perf_counter() for _ in range(50) if loaded(still) is not None]
    print(f"model(image), 512 × 512: {1e3 * np.median(np.diff(times)):.0f} ms")


def compare(scratch, _):
    for count in (50, 500):
        data, outputs = scratch / f"compared{count}", scratch / f"outputs{count}"
        for number in range(count + 4):
            coarse = np.random.default_rng(number).uniform(0.3, 1, (6, 6, 1)) * [200, 130, 100]
            good = Image.fromarray(coarse.astype(np.uint8)).resize((512, 512), Image.Resampling.BICUBIC)
            split = data / ("test" if number < count else "train")
            for folder, gain in ((split / "Normal_frames", 1), (split / "Overexposed", 1.3), (outputs, 1.05)):
                folder.mkdir(parents=True, exist_ok=True)
                good.point(lambda level, gain=gain: level * gain).save(folder / f"{number}.jpg")
        measure(f"data check, {count} test pairs", "data", "check", data)
        measure(f"compare a model and outputs, {count} frames", "compare", scratch / "model", outputs, "--data", data)


def memory(scratch, own_data):
    search = load_space("paper").search
    settings = ["discriminator.start_epoch=0"]
    for phase in ("phase1", "phase2"):
        largest = max(search[f"{phase}.batch_size"].choices)
        settings += [f"{phase}.batch_size={largest}", f"{phase}.epochs=1", f"{phase}.patches_per_image=1"]
    train = [
        "train",
        "baseline",
        "--data",
        own_data or scratch / "data",
        "--subset",
        "over",
        "--out",
        scratch / "large",
    ]
    measure("train the paper's generator at its largest batches", *train, *(f"--set={each}" for each in settings))


def start(scratch, own_data):
    folder, log = own_data or scratch / "data", scratch / "started" / "logs" / "sweep.log"
    measure("data check", "data", "check", folder)
    measure("sweep quick --dry-run", "sweep", "quick", "--data", folder, "--dry-run")
    begun = time.perf_counter()
    command = [sys.executable, "-m", "tuner", "sweep", "quick", "--data", folder, "--out", scratch / "started"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (log.exists() and "has begun" in log.read_text()):
            time.sleep(0.05)
        print(f"sweep, until a worker begins to train: {time.perf_counter() - begun:.1f} s")
        time.sleep(5)
        process.terminate()
        begun = time.perf_counter()
    print(f"sweep, from SIGTERM to its exit: {time.perf_counter() - begun:.1f} s")


def main():
    parts = {part.__name__: part for part in (reading, data, models, compare, memory, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, os.environ["TUNER_CACHE"] = Path(name), name
        settings = {"phase1.patch": 32, "phase1.epochs": 1, "phase2.epochs": 0}
        tuner.train("compact", tiny.write_data(scratch / "data"), "over", scratch / "model", settings=settings)
        for part in args.parts:
            parts[part](scratch, args.data)


if __name__ == "__main__":
    main()
