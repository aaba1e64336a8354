"""What each kind of output file holds, such that common players play it."""

from dataclasses import dataclass, replace

Options = tuple[tuple[str, str], ...]

_H264 = (("crf", "16"), ("preset", "superfast"))
"""`veryfast` would halve the files, but takes twice the time, which is nearly half of the compact generator's."""
_VP9 = (("crf", "18"), ("b", "0"), ("cpu-used", "5"), ("row-mt", "1"))
_FINE = (("qmax", "2"),)


@dataclass(frozen=True)
class Container:
    """The codecs of one kind of file."""

    sound_encoder: str
    copied_sound: tuple[str, ...]
    """The codecs that need no encoding."""
    encoder: str = "libx264"
    options: Options = _H264
    counts_frames: bool = False
    """It has one frame rate. The others keep the input's clock, and so a varying rate."""
    holds_colour_tags: bool = True
    holds_fields: bool = True
    holds_turns: bool = False


_PCM = ("pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be")
_MP4 = Container("aac", ("aac", "ac3", "alac"), holds_turns=True)
_PROGRAM_STREAM = Container("ac3", ("mp2", "mp3", "ac3"), "mpeg2video", _FINE, counts_frames=True)
_TRANSPORT_STREAM = Container("aac", ("aac", "mp2", "mp3", "ac3", "eac3"))

CONTAINERS = {
    ".mp4": replace(_MP4, copied_sound=(*_MP4.copied_sound, "mp3", "eac3", "opus", "flac")),
    ".m4v": _MP4,
    ".mov": replace(_MP4, copied_sound=(*_MP4.copied_sound, "mp3", *_PCM)),
    ".mkv": Container(
        "flac", ("aac", "ac3", "eac3", "alac", "mp2", "mp3", "opus", "vorbis", "flac", "dts", *_PCM), holds_turns=True
    ),
    ".webm": Container("libopus", ("opus", "vorbis"), "libvpx-vp9", _VP9, holds_fields=False),
    # These two have no place for the times at which H.264's frames are shown. AVI has none for its sound either, so
    # a late start or a gap has to be filled with silence.
    ".avi": Container("pcm_s16le", (), "mpeg4", _FINE, counts_frames=True, holds_colour_tags=False),
    ".wmv": Container(
        "pcm_s16le", ("wmav1", "wmav2", "wmapro", "mp3"), "wmv2", _FINE, holds_colour_tags=False, holds_fields=False
    ),
    ".mpg": _PROGRAM_STREAM,
    ".mpeg": _PROGRAM_STREAM,
    ".ts": _TRANSPORT_STREAM,
    ".mts": _TRANSPORT_STREAM,
    ".m2ts": Container("ac3", ("ac3",)),
}
