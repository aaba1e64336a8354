"""Small videos for tests, and a player of its own that shows them."""

from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import Interpolation

from tuner.inference.video.filters import Filters

EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
TONE_RATE = 48_000


def write_video(path, frames, rate=25, codec="libx264", sound=None, *, layout=None, matrix=None, **more):
    """`matrix` converts the colours but leaves no tag. The sound is silence, and a tone from 0.2 s on."""
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(codec, rate, more.get("options", {"crf": "5"} if codec == "libx264" else {}))
        context = stream.cctx
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt = layout = layout or {"ffv1": "yuv444p", "mjpeg": "yuvj420p"}.get(codec, "yuv420p")
        more.get("setup", lambda stream: None)(stream)
        track = sound and container.add_stream(sound, TONE_RATE, layout=more.get("channels", "stereo"))
        stamps, fields = more.get("stamps", range(len(frames))), Filters()
        for stamp, pixels in zip(stamps, frames):
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            picture = picture.reformat(format=layout, dst_colorspace=matrix or "itu601", interpolation=EXACT)
            picture.colorspace, picture.pts, picture.time_base = 2, stamp, 1 / Fraction(rate)
            (picture,) = fields.apply(picture, [f"setfield={more.get('fields', 'prog')}"])
            container.mux(stream.encode(picture))
        if track:
            times = np.arange(int(TONE_RATE * (stamps[-1] + 1) / rate)) / TONE_RATE
            tone = np.where(times < 0.2, 0, 0.5 * np.sin(2 * np.pi * 440 * times)).astype(np.float32)
            samples = av.AudioFrame.from_ndarray(tone[None], "fltp", "mono")
            samples.sample_rate, samples.pts = TONE_RATE, 0
            container.mux([*track.encode(samples), *track.encode()])
        container.mux(stream.encode())
    return path


@dataclass
class Shown:
    frames: np.ndarray
    times: np.ndarray
    aspect: float
    """Of the whole picture."""
    fields: str
    tags: tuple
    tone: tuple | None
    """When it begins and ends, from the first frame."""


def play(path):
    with av.open(f"file:{path}") as container:
        stream = container.streams.video[0]
        decoded = list(container.decode(stream))
        first, start = decoded[0], float(decoded[0].best_effort_timestamp * stream.time_base)
        stamps = [each.best_effort_timestamp for each in decoded]
        times = [np.nan if stamp is None else float(stamp * stream.time_base) - start for stamp in stamps]
        aspect = first.width / first.height * float(stream.sample_aspect_ratio or 1)
        frames = np.array([_rgb(each) for each in decoded])
        if (data := first.side_data.get(Type.DISPLAYMATRIX)) is not None:
            # The matrix takes (x, y) to (a·x + c·y, b·x + d·y).
            a, b, _, c, d = np.sign(np.frombuffer(bytes(data), np.int32))[:5]
            frames, aspect = (frames[:, ::d, ::a], aspect) if a else (frames.swapaxes(1, 2)[:, ::b, ::c], 1 / aspect)
        is_top_first = Filters().apply(first, ["select=eq(interlace_type,TOPFIRST)"])
        fields = ("tff" if is_top_first else "bff") if first.interlaced_frame else "prog"
    return Shown(frames, np.array(times), aspect, fields, (first.color_primaries, first.color_trc), _tone(path, start))


def _rgb(frame):
    matrix = {1: "itu709", 9: "bt2020", 2: "itu709" if frame.height > 576 else "itu601"}.get(frame.colorspace, "itu601")
    if not frame.interlaced_frame:
        return frame.to_ndarray(format="rgb24", src_colorspace=matrix, interpolation=EXACT)
    pixels = np.empty((frame.height, frame.width, 3), np.uint8)
    for row, name in enumerate(("top", "bottom")):
        (field,) = Filters().apply(frame, [f"field={name}"])
        pixels[row::2] = field.to_ndarray(format="rgb24", src_colorspace=matrix, interpolation=EXACT)
    return pixels


def _tone(path, start):
    with av.open(f"file:{path}") as container:
        if not container.streams.audio:
            return None
        loud, resampler = [], av.AudioResampler("flt", "mono")
        for decoded in container.decode(audio=0):
            for samples in resampler.resample(decoded):
                loud += list(decoded.time + np.flatnonzero(abs(samples.to_ndarray()[0]) > 0.1) / samples.sample_rate)
    return loud[0] - start, loud[-1] - start
