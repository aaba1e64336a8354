"""Correcting a video with PyAV, keeping its size, its timing and its sound."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange, Colorspace, Interpolation

from tuner.data.images import Pixels
from tuner.inference.model import Model
from tuner.system.errors import InputError, RunError
from tuner.system.files import atomic_path
from tuner.system.pipeline import bounded_map, prefetched

_ENCODERS = {
    ".webm": ("libvpx-vp9", {"crf": "18", "b": "0", "cpu-used": "5", "row-mt": "1"}),
    ".mpg": ("mpeg2video", {"qmax": "2"}),
    ".mpeg": ("mpeg2video", {"qmax": "2"}),
}
# Without these flags, each conversion between YUV and RGB darkens the picture by about half a level.
EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_SLACK_SECONDS = 0.5
_H264 = ("libx264", {"crf": "16", "preset": "veryfast"})


@contextmanager
def _reading(path: Path) -> Iterator[InputContainer]:
    try:
        # A playlist saved under a video's name must not make FFmpeg fetch anything.
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise InputError(f"{path}: it has no video stream")
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def count_frames(path: Path) -> int:
    """0 if the file does not say, or cannot be read."""
    try:
        with _reading(path) as container:
            return container.streams.video[0].frames
    except InputError:
        return 0


def correct_video(model: Model, source: Path, target: Path, on_frame: Callable[[], None]) -> None:
    """Write the corrected video, with the timing and the sound of the source."""
    with _reading(source) as reader, atomic_path(target) as scratch, av.open(f"file:{scratch}", "w") as writer:
        video = reader.streams.video[0]
        video.thread_type = "AUTO"
        encoder = _Encoder(writer, reader, target)
        stamps: deque[int | None] = deque()
        sounds: deque[Any] = deque()

        def decoded() -> Iterator[Pixels]:
            end = 0.0
            for packet in reader.demux():
                if packet.dts is not None or packet.pts is not None:
                    stamp = max(packet.dts or 0, packet.pts or 0) + (packet.duration or 0)
                    end = max(end, float(stamp * packet.time_base))
                if packet.stream is not video:
                    sounds.extend([packet] if packet.dts is not None and packet.stream in reader.streams.audio else [])
                    continue
                for frame in video.decode(packet):
                    stamps.append(frame.pts)
                    pixels = frame.to_ndarray(format="rgb24", interpolation=EXACT).astype(np.uint8, copy=False)
                    yield np.rot90(pixels, frame.rotation // 90)
            if end + _SLACK_SECONDS < (promised := (reader.duration or 0) / av.time_base):
                raise InputError(f"{source}: it is cut short, at {end:.1f} of {promised:.1f} seconds")

        def encode(pixels: Pixels) -> None:
            encoder.add(pixels, stamps.popleft())
            while sounds:
                encoder.add_sound(sounds.popleft())

        with ThreadPoolExecutor(1) as decoding, ThreadPoolExecutor(1) as encoding:
            for _ in bounded_map(encoding, encode, model.correct_all(prefetched(decoded(), decoding)), 4):
                on_frame()
        if not encoder.frames:
            raise InputError(f"{source}: it has no frames")
        for packet in sounds:
            encoder.add_sound(packet)
        encoder.finish()


class _Encoder:
    def __init__(self, writer: OutputContainer, reader: InputContainer, target: Path) -> None:
        self.frames = 0
        self._writer, self._source, self._target = writer, reader.streams.video[0], target
        self._rate = self._source.guessed_rate or self._source.average_rate or Fraction(25)
        self._time_base = self._source.time_base or 1 / self._rate
        self._last_stamp: int | None = None
        codec, options = _ENCODERS.get(target.suffix.lower(), _H264)
        self._stream: Any = writer.add_stream(codec, self._rate, options)
        try:
            self._sound = {track.index: writer.add_stream_from_template(track) for track in reader.streams.audio}
        except ValueError:
            raise InputError(f"{target}: this format cannot hold the input's sound. Use .mkv") from None

    def add(self, pixels: Pixels, stamp: int | None) -> None:
        if not self.frames:
            self._configure(*pixels.shape[:2])
        if stamp is None or (self._last_stamp is not None and stamp <= self._last_stamp):
            stamp = 0 if self._last_stamp is None else self._last_stamp + round(1 / (self._rate * self._time_base))
        stream = self._stream
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
            stream.width,
            stream.height,
            stream.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=EXACT,
        )
        frame.pts, frame.time_base, self._last_stamp = stamp, self._time_base, stamp
        self._mux(lambda: stream.encode(frame))
        self.frames += 1

    def add_sound(self, packet: Any) -> None:
        packet.stream = self._sound[packet.stream.index]
        self._mux(lambda: packet)

    def finish(self) -> None:
        self._mux(self._stream.encode)

    def _mux(self, packets: Callable[[], Any]) -> None:
        try:
            self._writer.mux(packets())
        except av.FFmpegError as error:
            raise RunError(f"Cannot write {self._target}: {error.strerror}.") from None

    def _configure(self, height: int, width: int) -> None:
        stream, context = self._stream, self._stream.codec_context
        stream.width, stream.height = width, height
        stream.pix_fmt = "yuv444p" if (height % 2 or width % 2) and context.name == "libx264" else "yuv420p"
        context.colorspace, context.color_range = Colorspace.ITU709, ColorRange.MPEG
        context.thread_type = "AUTO"
        # These formats count in frames. The others keep the input's clock, and so a varying frame rate.
        counts_frames = self._target.suffix.lower() in (".avi", ".mpg", ".mpeg")
        context.time_base = 1 / self._rate if counts_frames else self._time_base
        if self._source.sample_aspect_ratio:
            context.sample_aspect_ratio = self._source.sample_aspect_ratio
