"""Small videos for tests."""

import av
import numpy as np

from tuner.inference.video import EXACT


def write_video(path, frames, rate, codec, sound):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuv444p" if codec == "ffv1" else "yuv420p"
        if sound:
            audio = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 4000), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def read_video(path):
    with av.open(str(path)) as container:
        facts = container.streams.video[0].guessed_rate, len(container.streams.audio)
        return facts, np.array(
            [each.to_ndarray(format="rgb24", interpolation=EXACT) for each in container.decode(video=0)]
        )
