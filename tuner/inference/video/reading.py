"""Decoding a recording into upright RGB pictures."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer

from tuner.data.images import MAX_PIXELS, Pixels
from tuner.inference.video.appearance import Appearance
from tuner.inference.video.damage import Damage
from tuner.inference.video.filters import Filters
from tuner.inference.video.packets import Packet, Packets, main_video
from tuner.system.errors import InputError

_ONLY_DECODING_TIMES = ("avi", "asf")
"""FFmpeg's guesses at when their frames are shown are late, and out of order."""


@dataclass(frozen=True)
class Timing:
    """When a frame is shown and for how long, in its stream's time base."""

    stamp: int
    duration: int


class Recording:
    """An open input. Making one decodes its first frame, so one that cannot be corrected is refused at once."""

    def __init__(self, path: Path, container: InputContainer) -> None:
        self.path, self.container, self.video = path, container, main_video(container)
        self.rate = self.video.guessed_rate or self.video.average_rate or av.AVRational(25, 1)
        self.damage = Damage()
        self.sounds: deque[Packet] = deque()
        """Read so far, for the writer to take."""
        self._next_stamp = 0
        if self.video.codec_context is None:
            raise InputError(f"{path}: its video has a codec that FFmpeg cannot decode")
        self.video.cctx.thread_count = 1  # With threads, H.264's damage is neither concealed nor reported in place.
        frames = self._frames()
        if (first := next(frames, None)) is None:
            raise InputError(f"{path}: it has no frame that can be decoded")
        self._decoded = itertools.chain([first], frames)
        self.appearance = Appearance.of(first[0], self.video)
        if self.appearance.width * self.appearance.height > MAX_PIXELS:
            raise InputError(f"{path}: larger than the limit of 100 megapixels")
        if self.appearance.is_pq:
            raise InputError(f"{path}: it is HDR video (PQ), which no model has learned. Tone-map it to SDR first")

    def pictures(self) -> Iterator[tuple[Pixels, Timing]]:
        """Every frame that can be decoded, in the order of showing."""
        filters = Filters()
        for frame, timing in self._decoded:
            for picture in filters.apply(frame, self.appearance.to_rgb(frame)):
                yield picture.to_ndarray(), timing

    def _frames(self) -> Iterator[tuple[av.VideoFrame, Timing]]:
        for packet in Packets(self.container, self.damage):
            if packet.stream is self.video:
                yield from self._decode(packet)
            elif packet.stream in self.container.streams.audio:
                self.sounds.append(packet)
        yield from self._decode(None)

    def _decode(self, packet: Packet | None) -> Iterator[tuple[av.VideoFrame, Timing]]:
        if packet is not None and packet.is_corrupt:
            self.damage.begin(self._seconds(self._next_stamp))
        try:
            frames = self.video.decode(packet)
        except av.FFmpegError:
            self.damage.begin(self._seconds(self._next_stamp))
            return
        for frame in frames:
            timing = self._timing(frame)
            if frame.is_corrupt or frame.decode_error_flags:
                self.damage.begin(self._seconds(timing.stamp))
            elif frame.key_frame:
                self.damage.end(self._seconds(timing.stamp))
            frame.pts, frame.time_base = timing.stamp, self.video.time_base
            yield frame, timing

    def _timing(self, frame: av.VideoFrame) -> Timing:
        """A frame without a time of its own follows the one before."""
        stamp = frame.best_effort_timestamp
        usual = max(1, round(1 / float(self.rate * self.video.time_base)))
        if self.container.format.name in _ONLY_DECODING_TIMES:
            stamp = None if frame.dts is None else frame.dts - usual * self.video.cctx.reorder_depth
        timing = Timing(self._next_stamp if stamp is None else stamp, frame.duration or usual)
        self._next_stamp = timing.stamp + timing.duration
        return timing

    def _seconds(self, stamp: int) -> float:
        return float(stamp * self.video.time_base)
