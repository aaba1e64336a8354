"""Encoding corrected pictures, with the timing, the tags and the sound of their recording."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.codec.context import Flags
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from tuner.data.images import Pixels
from tuner.inference.video.appearance import Appearance
from tuner.inference.video.containers import CONTAINERS
from tuner.inference.video.filters import Filters
from tuner.inference.video.reading import Recording, Timing
from tuner.inference.video.sound import add_track
from tuner.system.errors import InputError, RunError
from tuner.system.files import atomic_path


class Writer:
    """Making one writes the file's header, so what cannot work fails before the first frame."""

    def __init__(self, recording: Recording, output: OutputContainer, target: Path) -> None:
        self._recording, self._output, self._container = recording, output, CONTAINERS[target.suffix.lower()]
        look, container = recording.appearance, self._container
        if look.is_interlaced and not container.holds_fields:
            raise InputError(f"{target}: this format cannot hold interlaced video. Use .mp4, .mov or .mkv")
        if look.display_matrix and not container.holds_turns:
            raise InputError(f"{target}: this format cannot say how the picture is turned. Use .mp4, .mov or .mkv")
        if not container.holds_colour_tags:
            if look.is_wide_gamut:
                raise InputError(f"{target}: this format cannot say that the video is HDR. Use .mp4, .mov or .mkv")
            look = look.untagged()
        self._time_base = 1 / recording.rate if container.counts_frames else recording.video.time_base
        self._stream: Any = output.add_stream(container.encoder, recording.rate, dict(container.options))
        self._describe(look)
        self._tracks = {
            source.index: add_track(source, recording, output, container)
            for source in recording.container.streams.audio
        }
        self._filters, self._chain = Filters(), look.from_rgb(self._layout(look))
        self._last_stamp: int | None = None
        output.start_encoding()

    def add(self, pixels: Pixels, timing: Timing) -> None:
        """Write one frame, and the sound that has been read up to it."""
        scale = float(self._recording.video.time_base / self._time_base)
        stamp, duration = round(timing.stamp * scale), max(1, round(timing.duration * scale))
        if self._container.counts_frames and self._last_stamp is not None and stamp < self._last_stamp:
            return  # The recording has sped up past the output's one rate, and would fall behind its sound.
        self._last_stamp = stamp if self._last_stamp is None else max(stamp, self._last_stamp + 1)
        picture = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), "rgb24")
        picture.pts, picture.duration, picture.time_base = self._last_stamp, duration, self._time_base
        for frame in self._filters.apply(picture, self._chain):
            self._output.mux(self._stream.encode(frame))
        self._add_sound()

    def finish(self) -> None:
        """Write what the encoders still hold."""
        self._add_sound()
        for track in self._tracks.values():
            self._output.mux(track.packets(None))
        self._output.mux(self._stream.encode())

    def _add_sound(self) -> None:
        while self._recording.sounds:
            packet = self._recording.sounds.popleft()
            if track := self._tracks.get(packet.stream_index):
                self._output.mux(track.packets(packet))

    def _layout(self, look: Appearance) -> str:
        """H.264 can halve the colours' resolution only if the sides are even, in each field too."""
        is_odd = look.width % 2 or look.height % (4 if look.is_interlaced else 2)
        return "yuv444p" if is_odd and self._container.encoder == "libx264" else "yuv420p"

    def _describe(self, look: Appearance) -> None:
        context = self._stream.cctx
        context.width, context.height, context.time_base = look.width, look.height, self._time_base
        context.pix_fmt = self._layout(look)
        context.colorspace, context.color_range = look.colour_matrix, ColorRange.MPEG
        context.color_primaries, context.color_trc = look.primaries, look.transfer
        context.field_order, context.thread_type = look.field_order, "AUTO"
        context.flags |= Flags.frame_duration
        if look.is_interlaced:
            context.flags |= Flags.interlaced_dct | Flags.interlaced_me
        if look.pixel_aspect:
            context.sample_aspect_ratio = look.pixel_aspect
        if look.display_matrix:
            self._stream.set_display_matrix(look.display_matrix)


@contextmanager
def writing(recording: Recording, target: Path) -> Iterator[Writer]:
    """`target` appears when the block has ended well."""
    try:
        with atomic_path(target) as scratch:
            output = av.open(f"file:{scratch}", "w")
            try:
                yield (writer := _started(recording, output, target))
                writer.finish()
                output.close()
            finally:
                with suppress(av.FFmpegError):  # After a failure, closing fails too, and would hide the cause.
                    output.close()
    except (av.FFmpegError, OSError) as error:
        raise RunError(f"Cannot write {target}: {error.strerror}.") from None


def _started(recording: Recording, output: OutputContainer, target: Path) -> Writer:
    try:
        return Writer(recording, output, target)
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise InputError(
            f"{target}: this format cannot hold the size, the frame rate or the sound of {recording.path}. Use .mkv"
        ) from None
