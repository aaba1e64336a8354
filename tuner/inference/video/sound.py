"""Carrying a sound track over: copied where the output can hold it, and encoded again where it cannot."""

from typing import Any

import av
from av.container import OutputContainer

from tuner.inference.video.containers import Container
from tuner.inference.video.filters import Filters
from tuner.inference.video.packets import Packet
from tuner.inference.video.reading import Recording
from tuner.system.errors import InputError

_USUAL_RATE = 48_000
_BITS_A_CHANNEL = 96_000


class _Copied:
    def __init__(self, source: av.AudioStream, output: OutputContainer) -> None:
        self.stream = output.add_stream_from_template(source)
        self._last_stamp: int | None = None

    def packets(self, packet: Packet | None) -> list[Packet]:
        if packet is None or packet.dts is None or (self._last_stamp is not None and packet.dts <= self._last_stamp):
            return []
        packet.stream, self._last_stamp = self.stream, packet.dts
        return [packet]


class _Encoded:
    def __init__(self, source: av.AudioStream, output: OutputContainer, encoder: str, recording: Recording) -> None:
        self._source, self._damage, self._filters = source, recording.damage, Filters()
        rates = av.Codec(encoder, "w").audio_rates
        rate = source.cctx.sample_rate if not rates or source.cctx.sample_rate in rates else _USUAL_RATE
        layout = av.AudioLayout(f"{source.cctx.channels}c").name
        self.stream: Any = output.add_stream(encoder, rate, layout=layout)
        self.stream.cctx.bit_rate = _BITS_A_CHANNEL * source.cctx.channels
        # `async` fills gaps with silence, so that the sound stays with the picture.
        self._chain = ["aresample=async=1:min_hard_comp=0.01:first_pts=0", f"aformat=r={rate}:cl={layout}"]
        self._end = 0

    def packets(self, packet: Packet | None) -> list[Packet]:
        frames = [each for frame in self._decoded(packet) for each in self._filters.apply(frame, self._chain)]
        if packet is None:
            frames += self._filters.flush()
        # Filters that have started afresh fill in from 0 again.
        fresh = [frame for frame in frames if frame.pts + frame.samples > self._end]
        self._end = max([self._end, *(frame.pts + frame.samples for frame in fresh)])
        return [each for frame in [*fresh, *([] if packet else [None])] for each in self.stream.encode(frame)]

    def _decoded(self, packet: Packet | None) -> list[av.AudioFrame]:
        try:
            return self._source.decode(packet)
        except av.FFmpegError:
            if packet is not None and packet.pts is not None:
                start, end = (float((packet.pts + each) * packet.time_base) for each in (0, packet.duration or 0))
                self._damage.add(start, end)
            return []


Track = _Copied | _Encoded


def add_track(source: av.AudioStream, recording: Recording, output: OutputContainer, container: Container) -> Track:
    """Add a stream to the output. The result's `packets` turns the input's into its own, and takes None at the end."""
    if source.codec_context is None or not source.cctx.channels or not source.cctx.sample_rate:
        raise InputError(f"{recording.path}: its sound track {source.index} cannot be decoded")
    is_avi_to_avi = recording.container.format.name == output.format.name == "avi"
    if is_avi_to_avi or source.cctx.codec.canonical_name in container.copied_sound:
        track: Track = _Copied(source, output)
    else:
        track = _Encoded(source, output, container.sound_encoder, recording)
    if source.language:
        track.stream.metadata["language"] = source.language
    return track
