"""How much of the model's own frame rate is left when `enhance` corrects a 1080p recording.

Usage: video.py MODEL DATA [--frames N]

The recording pans over DATA's inputs, with a sensor's noise, as H.264 at 12 Mbit/s. Each stage is also timed alone.
Memory is the peak of the whole command, on that recording and on one ten times as long.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from PIL import Image

from tuner.data.dataset import load_dataset
from tuner.inference.model import load_model
from tuner.inference.video.correction import correct_video
from tuner.inference.video.packets import opened
from tuner.inference.video.reading import Recording
from tuner.inference.video.writing import writing

HEIGHT, WIDTH, RATE = 1080, 1920, 25


def record(path, dataset, frames):
    random = np.random.default_rng(0)
    noise = random.normal(0, 2, (HEIGHT + RATE, WIDTH, 1)).astype(np.int16)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"b": "12M", "preset": "superfast"})
        stream.cctx.width, stream.cctx.height, stream.cctx.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for index in range(frames):
            if (step := index % RATE) == 0:
                scene = np.asarray(Image.fromarray(dataset.store.image(index // RATE)).resize((WIDTH + 200, WIDTH)))
            view = scene[6 * step :, 8 * step :][:HEIGHT, :WIDTH] + noise[RATE - step :][:HEIGHT]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(view.clip(0, 255).astype(np.uint8), "rgb24")))
        container.mux(stream.encode())


def repeat(source, target, times):
    with av.open(str(target), "w") as output:
        for turn in range(times):
            with av.open(str(source)) as container:
                video = container.streams.video[0]
                stream = output.streams.video[0] if turn else output.add_stream_from_template(video)
                for packet in (each for each in container.demux(video) if each.size):
                    packet.pts, packet.dts = packet.pts + turn * video.duration, packet.dts + turn * video.duration
                    packet.stream = stream
                    output.mux(packet)


def timed(work):
    """Seconds on the clock, and of all cores."""
    start, busy = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - start, time.process_time() - busy


def stages(model, source, target):
    with opened(source) as container:
        recording, pictures = Recording(source, container), []
        yield "decoding", timed(lambda: pictures.extend(recording.pictures()))
        model(pictures[0][0])
        results = []
        yield "the model", timed(lambda: results.extend(model.correct_all(pixels for pixels, _ in pictures)))

        def encode():
            with writing(recording, target) as writer:
                list(map(writer.add, results, (timing for _, timing in pictures)))

        yield "encoding", timed(encode)
    yield "all together", timed(lambda: correct_video(model, source, target, lambda: None))


def peak_megabytes(model, source, target):
    command = [sys.executable, "-m", "tuner", "enhance", model, source, target, "--overwrite"]
    _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--no-memory", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        short, long, out = (Path(scratch, f"{name}.mp4") for name in ("short", "long", "out"))
        record(short, load_dataset(args.data), args.frames)
        if not args.no_memory:  # First, since a child's peak counts what this process held when it started.
            repeat(short, long, 10)
            print("peak memory, MB:", *(f"{peak_megabytes(args.model, each, out):.0f}" for each in (short, long)))
        times = dict(stages(load_model(args.model), short, out))
    for name, (clock, busy) in times.items():
        print(f"{name:14}{args.frames / clock:6.1f} frames a second{1000 * busy / args.frames:6.0f} ms of a core each")
    print(f"share of the model's own rate: {times['the model'][0] / times['all together'][0]:.0%}")


if __name__ == "__main__":
    main()
