"""Reading a recording's packets past any damage, on a clock that starts at 0."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.format import Flags

from tuner.inference.video.damage import Damage
from tuner.system.errors import InputError

Packet = av.Packet[Any]

_MOST_FAILURES_IN_A_ROW = 100
_JUMP_SECONDS = 10
_SLACK_SECONDS = 0.5
_MATROSKA_OVERHEAD = 128
"""The most bytes that stand between two packets of a sound file."""


@contextmanager
def opened(path: Path) -> Iterator[InputContainer]:
    """A recording, or a refusal that gives the cause."""
    # A playlist saved under a video's name must not make FFmpeg fetch anything.
    options = {"protocol_whitelist": "file"}
    if path.suffix.lower() == ".avi":
        options["fflags"] = "+sortdts"  # It is then read by its index, so a lost chunk does not shift the later ones.
    try:
        container = av.open(f"file:{path}", options=options)
    except av.FFmpegError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    with container:
        if not container.streams.video:
            raise InputError(f"{path}: it has no video stream")
        yield container


def count_frames(path: Path) -> int:
    """0 if the file does not say, or cannot be read."""
    try:
        with opened(path) as container:
            return main_video(container).frames
    except InputError:
        return 0


def main_video(container: InputContainer) -> av.VideoStream:
    """The stream that a player shows, rather than a cover picture."""
    best = container.streams.best("video")
    return best if isinstance(best, av.VideoStream) else container.streams.video[0]


class Packets:
    """The packets of every stream, in the file's order."""

    def __init__(self, container: InputContainer, damage: Damage) -> None:
        self._container, self._damage, self._video = container, damage, main_video(container)
        self._timed = {stream.index for stream in (self._video, *container.streams.audio)}
        self._may_jump = bool(container.format.flags & Flags.ts_discont.value)
        self._is_matroska = "matroska" in container.format.name
        self._start = (container.start_time or 0) / av.time_base
        self._latest_shift = -self._start
        self._shifts: dict[int, float] = {}
        self._due: dict[int, float] = {}
        """When each stream's next packet should be decoded."""
        self._end = self._video_end = 0.0
        self._read_up_to: int | None = None
        self._has_skipped = False

    def __iter__(self) -> Iterator[Packet]:
        for packet in self._readable():
            if packet.stream_index in self._timed:
                self._set_clock(packet)
            self._notice_skips(packet)
            if (stamp := packet.pts if packet.pts is not None else packet.dts) is not None:
                end = float((stamp + (packet.duration or 0)) * packet.time_base)
                self._end = max(self._end, end)
                self._video_end = max(self._video_end, end) if packet.stream is self._video else self._video_end
            yield packet
        if not self._may_jump and self._end + _SLACK_SECONDS < (promised := self._promised_seconds()):
            self._damage.add(self._video_end, promised)

    def _promised_seconds(self) -> float:
        """Matroska gives the time of its end as its duration. AVI shortens its own to fit a file that is cut short."""
        if self._container.format.name == "avi":
            return float(self._video.frames * self._video.time_base)
        return (self._container.duration or 0) / av.time_base - (self._start if self._is_matroska else 0)

    def _readable(self) -> Iterator[Packet]:
        failures = 0
        while failures < _MOST_FAILURES_IN_A_ROW:
            try:
                for packet in self._container.demux():
                    if packet.size:
                        failures = 0
                        yield packet
                return
            except av.FFmpegError:
                failures += 1
                self._damage.begin(self._video_end)

    def _set_clock(self, packet: Packet) -> None:
        index = packet.stream_index
        if self._may_jump and packet.dts is not None:
            self._follow_jumps(index, float(packet.dts * packet.time_base))
        shift = round(self._shifts.get(index, -self._start) / float(packet.time_base))
        packet.pts = None if packet.pts is None else packet.pts + shift
        packet.dts = None if packet.dts is None else packet.dts + shift
        if packet.dts is not None:
            self._due[index] = float((packet.dts + (packet.duration or 0)) * packet.time_base)

    def _follow_jumps(self, stream: int, seconds: float) -> None:
        """Recorders that split a procedure into transport streams restart the clock in each, and users join them."""
        if stream not in self._due:
            self._shifts[stream] = self._latest_shift
            return
        earliest, latest = self._due[stream] - _SLACK_SECONDS, max(self._due.values()) + _JUMP_SECONDS
        if earliest < seconds + self._shifts[stream] < latest:
            return
        if not earliest < seconds + self._latest_shift < latest:  # No other stream has made this jump yet.
            self._latest_shift = self._due[stream] - seconds
        self._shifts[stream] = self._latest_shift

    def _notice_skips(self, packet: Packet) -> None:
        """FFmpeg silently passes over Matroska that it cannot parse. A gap in time alone may be a varying rate."""
        if not self._is_matroska or packet.pos is None:
            return
        if self._read_up_to is not None and packet.pos > self._read_up_to + _MATROSKA_OVERHEAD:
            self._has_skipped = True
        self._read_up_to = max(self._read_up_to or 0, packet.pos) + packet.size
        if self._has_skipped and packet.stream is self._video and packet.pts is not None:
            self._has_skipped = False
            if float((packet.pts - (packet.duration or 0) / 2) * packet.time_base) > self._video_end:
                self._damage.add(self._video_end, float(packet.pts * packet.time_base))
