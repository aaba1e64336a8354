"""With a model that changes nothing, a recording comes out as a player shows it."""

import resource
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

import tuner
from tests.inference.videos import play, write_video
from tests.support import cli, faulty, frame, save
from tuner.inference.video.containers import CONTAINERS
from tuner.inference.video.correction import correct_video

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning", "error::FutureWarning")

INTERLACED = {"flags": "+ildct+ilme", "crf": "5"}


def moving(count=15, height=96, width=128):
    return [frame(0, height, width) // 2 + np.uint8(4 * (n % 25)) for n in range(count)]


def combed(height=96, width=96):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[::2], pixels[1::2] = (200, 60, 60), (200, 180, 60)
    return [pixels] * 4


def unchanged(source, target):
    return correct_video(SimpleNamespace(correct_all=iter), source, target, lambda: None)


def assert_looks_the_same(source, target):
    assert unchanged(source, target) == ""
    before, after = play(source), play(target)
    assert after.frames.shape == before.frames.shape
    assert np.abs(after.frames.astype(int) - before.frames).mean((1, 2, 3)).max() < 2
    assert after.times == pytest.approx(before.times, abs=0.002)
    assert (after.fields, after.tags) == (before.fields, before.tags)
    assert after.aspect == pytest.approx(before.aspect, rel=0.01)
    assert after.tone == pytest.approx(before.tone, abs=0.04)
    return after


def turning(degrees, hflip=False, aspect=1):
    def setup(stream):
        stream.set_display_rotation(degrees, hflip=hflip)
        stream.cctx.sample_aspect_ratio = Fraction(aspect)

    return setup


def tagging(transfer):
    def setup(stream):
        stream.cctx.color_primaries, stream.cctx.color_trc, stream.cctx.colorspace = 9, transfer, 9

    return setup


@pytest.mark.parametrize(("height", "width", "matrix"), [(720, 1280, "itu709"), (576, 720, "itu601")])
def test_untagged_video_keeps_its_colour_at_any_size(height, width, matrix, tmp_path):
    source = write_video(tmp_path / "a.mp4", [np.full((height, width, 3), (198, 88, 68), np.uint8)] * 2, matrix=matrix)
    after = assert_looks_the_same(source, tmp_path / "b.mp4")
    assert after.frames.mean((0, 1, 2)) == pytest.approx((198, 88, 68), abs=2)


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_turned_or_mirrored_video_with_wide_pixels_stays_upright(degrees, hflip, tmp_path):
    source = write_video(tmp_path / "a.mp4", moving(3), setup=turning(degrees, hflip, Fraction(4, 3)))
    for target in ("b.mp4", "b.mkv", "b.avi", "b.webm"):
        assert_looks_the_same(source, tmp_path / target)


@pytest.mark.parametrize("target", ["b.mov", "b.mkv", "b.mpg", "b.avi"])
@pytest.mark.parametrize("fields", ["tff", "bff"])
def test_fields_stay_apart_and_in_order(fields, target, tmp_path):
    source = write_video(tmp_path / "a.mov", combed(), layout="yuv422p", options=INTERLACED, fields=fields)
    assert assert_looks_the_same(source, tmp_path / target).fields == fields
    assert_looks_the_same(tmp_path / target, tmp_path / "again.mp4")


@pytest.mark.parametrize("name", ["a.avi", "a.dv"])
def test_dv_is_bottom_field_first(name, tmp_path):
    source = write_video(tmp_path / name, combed(480, 720), Fraction(30000, 1001), "dvvideo", layout="yuv411p")
    assert assert_looks_the_same(source, tmp_path / "b.mov").fields == "bff"


def test_the_model_sees_one_field_at_a_time_and_a_turn_is_left_to_the_player(tmp_path):
    more = {"layout": "yuv422p", "options": INTERLACED, "fields": "tff", "setup": turning(90)}
    source, seen = write_video(tmp_path / "a.mov", combed(), **more), []
    model = SimpleNamespace(correct_all=lambda images: (seen.append(image) or image for image in images))
    correct_video(model, source, tmp_path / "b.mov", lambda: None)
    assert len(seen) == 8 and max(image.std((0, 1)).max() for image in seen) < 1
    assert_looks_the_same(source, tmp_path / "c.mp4")


def test_hlg_keeps_its_tags(tmp_path):
    source = write_video(tmp_path / "a.mp4", moving(3), layout="yuv420p10le", matrix="bt2020", setup=tagging(18))
    assert assert_looks_the_same(source, tmp_path / "b.mp4").tags == (9, 18)


@pytest.mark.parametrize("suffix", CONTAINERS)
@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [("a.avi", "mjpeg", "pcm_s16le"), ("a.mp4", "libx264", "aac"), ("a.mkv", "ffv1", "libopus")],
)
def test_every_container_keeps_the_timing_and_the_sound(name, codec, sound, suffix, tmp_path):
    after = assert_looks_the_same(
        write_video(tmp_path / name, moving(15, 288, 384), 25, codec, sound), tmp_path / f"b{suffix}"
    )
    assert after.tone == pytest.approx((0.2, 0.6), abs=0.04)


def test_an_avi_with_reordered_frames_keeps_its_timing(tmp_path):
    source = write_video(tmp_path / "a.avi", frames := moving(20), options={"bf": "3", "b_strategy": "0", "crf": "5"})
    assert unchanged(source, tmp_path / "b.avi") == ""
    with av.open(str(tmp_path / "b.avi")) as container:
        assert [each.pts for each in container.decode(video=0)] == list(range(20))
    assert np.abs(play(tmp_path / "b.avi").frames.astype(int) - frames).mean((1, 2, 3)).max() < 2


def test_surround_sound_odd_sizes_and_a_varying_rate_are_kept_and_are_no_damage(tmp_path):
    stamps = [0, 1, 2, 5, 6, 30, 31, 33]
    source = write_video(tmp_path / "a.mkv", moving(8, 47, 65), 25, "ffv1", "pcm_s16le", stamps=stamps, channels="5.1")
    assert assert_looks_the_same(source, tmp_path / "b.mp4").times == pytest.approx(np.array(stamps) / 25)


def test_transport_streams_that_were_joined_play_on(tmp_path):
    part = write_video(tmp_path / "part.ts", moving(50), sound="mp2").read_bytes()
    (source := tmp_path / "a.ts").write_bytes(2 * part)
    unchanged(source, tmp_path / "b.mp4")
    after = play(tmp_path / "b.mp4")
    assert after.times == pytest.approx(np.arange(100) / 25, abs=0.05)
    assert after.tone == pytest.approx((0.2, 4), abs=0.06)


def test_a_slow_transport_stream_with_reordered_frames_is_no_jump(tmp_path):
    source = write_video(tmp_path / "a.ts", moving(20), 4, sound="mp2", options={"crf": "5", "b_strategy": "0"})
    assert_looks_the_same(source, tmp_path / "b.mp4")


def test_a_trained_model_corrects_each_frame_as_it_would_an_image(model, tmp_path):
    frames = [faulty(frame(n), "under") for n in range(15)]
    source = write_video(tmp_path / "a:b.mp4", frames, Fraction(30000, 1001))
    cli("enhance", model, source, tmp_path / "out.mp4")
    error = play(tmp_path / "out.mp4").frames.astype(int) - list(
        tuner.load_model(model).correct_all(play(source).frames)
    )
    assert np.abs(error).mean() < 3
    assert np.abs(error.mean((0, 1, 2))).max() < 0.8  # No colour cast from a wrong matrix or range.


def zero(path, first, last, header=0):
    """Wipe the video's packets from `first` to `last`."""
    with av.open(str(path)) as container:
        places = [(packet.pos, packet.size) for packet in container.demux(video=0)]
    start, end = places[first][0] - header, sum(places[last])
    content = bytearray(path.read_bytes())
    content[start:end] = bytes(end - start)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "codec", "last", "header", "times"),
    [
        ("a.avi", "mjpeg", 30, 0, "0:01.20 to 0:01.24"),
        ("a.avi", "mjpeg", 32, 8, "0:01.20 to 0:01.32"),
        ("a.mkv", "libx264", 32, 0, "0:01.20 to 0:01.60"),
        ("a.mp4", "libx264", 30, 0, "0:01.20 to 0:01.60"),
        ("a.ts", "libx264", 31, 0, "to 0:01.60"),
    ],
)
def test_damage_is_named_and_the_rest_is_corrected_in_its_place(name, codec, last, header, times, model, tmp_path):
    options = {"g": "10", "bf": "0", "crf": "1", "sc_threshold": "0"} if codec == "libx264" else {}
    source = write_video(tmp_path / name, [frame(n, 96, 128) for n in range(50)], codec=codec, options=options)
    zero(source, 30, last, header)
    assert f"{times}. The rest" in cli("enhance", model, source, tmp_path / "b.mkv", code=1).stderr
    after = play(tmp_path / "b.mkv")
    assert len(after.frames) >= 39 and after.times[-1] == pytest.approx(49 / 25)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "ffv1"), ("a.avi", "mjpeg")])
def test_a_video_that_is_cut_short_is_corrected_as_far_as_it_goes(name, codec, model, tmp_path):
    source = write_video(tmp_path / name, [frame(n, 96, 128) for n in range(60)], codec=codec)
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    assert "is damaged from 0:01." in cli("enhance", model, source, tmp_path / "b.mkv", code=1).stderr
    assert 20 < len(play(tmp_path / "b.mkv").frames) < 40


@pytest.mark.parametrize(
    ("more", "target", "message"),
    [
        ({"layout": "yuv420p10le", "setup": tagging(16)}, "b.mp4", "it is HDR video"),
        ({"options": INTERLACED, "fields": "tff"}, "b.webm", "cannot hold interlaced"),
        ({"sound": "pcm_s16le", "channels": "7.1"}, "b.mpg", "cannot hold"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_frame(more, target, message, model, tmp_path, monkeypatch):
    monkeypatch.delattr(tuner.Model, "_correct")
    source = write_video(tmp_path / "a.mov", moving(3), **more)
    assert message in cli("enhance", model, source, tmp_path / target, code=2).stderr
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.png"])
def test_a_full_disk_is_blamed_on_the_output(name, model, tmp_path):
    source, frames = tmp_path / name, [frame(n, 96, 128) for n in range(30)]
    save(source, frames[0]) if name.endswith("png") else write_video(source, frames)
    cli("enhance", model, source, tmp_path / "warm")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        message = cli("enhance", model, source, tmp_path / "out", code=1).stderr
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"Cannot write {tmp_path / 'out' / name}" in message
    assert not list((tmp_path / "out").iterdir())
