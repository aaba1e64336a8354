import json
import shutil
from fractions import Fraction

import numpy as np
import onnxruntime
import pytest
import torch

import tuner
from tests.inference.videos import read_video, write_video
from tests.support import cli, cli_json, faulty, frame, save, snapshot, tiny_recipe
from tuner.data.images import read_image


def test_evaluate_scores_the_output_the_input_and_well_exposed_frames(model, data):
    scores = cli_json("evaluate", model, "--data", data, "--json")
    uncorrected = cli_json("data", "check", data, "--json")
    for fault in ("over", "under"):
        assert scores[fault]["input"] == uncorrected[fault]["input"]
        assert scores[fault]["psnr"] > scores[fault]["input"]["psnr"]
        assert scores[fault]["well_exposed"].keys() == {"psnr", "ssim", "delta_e", "hue_error"}


def test_a_folder_tree_keeps_its_names_and_sizes(model, tmp_path):
    sizes = {"a.png": (48, 64), "b.png": (48, 64), "deep/é c.PNG": (3, 5), "deep/er/d.jpg": (131, 77)}
    for n, (name, size) in enumerate(sizes.items()):
        save(tmp_path / "in" / name, faulty(frame(n, *size), "under"))
    assert "Corrected 4 frames" in cli("enhance", model, tmp_path / "in", tmp_path / "out").stderr
    assert len(snapshot(tmp_path / "out")) == 4
    loaded = tuner.load_model(model)
    for name in sizes:
        written, expected = read_image(tmp_path / "out" / name), loaded(read_image(tmp_path / "in" / name))
        assert written.shape == (*sizes[name], 3)
        assert np.abs(written.astype(int) - expected).mean() < (2 if name.endswith("jpg") else 0.2)


def test_an_unreadable_file_is_named_and_the_rest_are_corrected(model, tmp_path):
    save(tmp_path / "in" / "b.png", frame(0))
    (tmp_path / "in" / "a.png").write_text("not a picture")
    assert "a.png: not an image" in cli("enhance", model, tmp_path / "in", tmp_path / "out", code=1).stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["b.png"]


def test_an_input_is_never_overwritten_and_an_output_only_on_request(model, tmp_path):
    image = save(tmp_path / "in" / "a.png", frame(0))
    (tmp_path / "link").symlink_to(tmp_path / "in")
    before = image.read_bytes()
    for source, target in (
        (image, image),
        (image, image.parent),
        (image.parent, tmp_path / "link"),
        (image.parent, tmp_path / "new/../in"),
    ):
        assert "would overwrite its input" in cli("enhance", model, source, target, "--overwrite", code=2).stderr
    assert image.read_bytes() == before
    cli("enhance", model, image, tmp_path / "b.png")
    assert "--overwrite" in cli("enhance", model, image, tmp_path / "b.png", code=2).stderr
    cli("enhance", model, image, tmp_path / "b.png", "--overwrite")


@pytest.mark.parametrize(
    ("source", "target", "codec", "size", "rate", "sound"),
    [
        ("a:b.mp4", "out.mp4", "libx264", (48, 64), Fraction(30000, 1001), True),
        ("a.mkv", "out.mkv", "ffv1", (47, 65), 25, False),
        ("a.avi", "out.avi", "mpeg4", (48, 64), 50, False),
        ("a.mp4", "out.webm", "libx264", (48, 64), 24, False),
    ],
)
def test_a_video_keeps_its_size_rate_count_order_and_sound(source, target, codec, size, rate, sound, model, tmp_path):
    write_video(tmp_path / source, [faulty(frame(n, *size), "under") for n in range(15)], rate, codec, sound)
    cli("enhance", model, tmp_path / source, tmp_path / target)
    (facts, before), (kept, after) = read_video(tmp_path / source), read_video(tmp_path / target)
    assert (kept, after.shape) == (facts, before.shape) == ((rate, sound), (15, *size, 3))
    error = after.astype(int) - list(tuner.load_model(model).correct_all(before))
    assert np.abs(error).mean() < 3
    assert np.abs(error.mean((0, 1, 2))).max() < 0.8  # No colour cast from a wrong matrix or range.


@pytest.mark.parametrize("name", ["compact", "lmspec"])
def test_onnx_takes_any_size_and_is_within_one_level_of_torch(name, model, data, tmp_path, monkeypatch):
    if name == "lmspec":
        recipe = tiny_recipe({"model": {"name": name, "identity_start": False}, "phase1.epochs": 1, "phase2.epochs": 0})
        model = tuner.train(recipe, data, "over", tmp_path / "m").model
    cli("onnx", model, "-o", tmp_path / "m.onnx")
    assert b"site-packages" not in (tmp_path / "m.onnx").read_bytes()
    monkeypatch.setenv("TUNER_PRECISION", "float32")
    session, loaded = onnxruntime.InferenceSession(tmp_path / "m.onnx"), tuner.load_model(model)
    for size in ((1, 1), (48, 64), (128, 256), (333, 200), (1100, 1300)):
        image = faulty(frame(0, *size), "under")
        (output,) = session.run(None, {"image": image.transpose(2, 0, 1)[None] / np.float32(255)})
        assert np.abs((255 * output[0].transpose(1, 2, 0)).round() - loaded(image)).max() <= 1


def test_a_model_refuses_what_is_not_an_rgb_image(model):
    for wrong in (np.zeros((4, 4), np.uint8), np.zeros((4, 4, 3)), torch.zeros(4, 4, 3)):
        with pytest.raises(tuner.InputError, match="uint8 array"):
            tuner.load_model(model)(wrong)


def test_a_damaged_or_newer_model_is_refused(model, data, tmp_path):
    copy = shutil.copytree(model, tmp_path / "m")
    torch.save({"weights": print}, copy / "model.safetensors")
    assert "missing or damaged" in cli("evaluate", copy, "--data", data, code=2).stderr
    (copy / "model.json").write_text(json.dumps({"format": 99, "new": "key"}))
    assert "has format 99" in cli("evaluate", copy, "--data", data, code=2).stderr
    assert "not a model folder" in cli("evaluate", tmp_path, "--data", data, code=2).stderr


def test_on_other_data_every_pair_is_scored_but_none_that_the_model_has_seen(model, data, tmp_path):
    for split in ("train", "test"):
        shutil.copytree(data / "Real-Overexp" / split, tmp_path / "flat", dirs_exist_ok=True)
    result = cli("evaluate", model, "--data", tmp_path / "flat", "--json")
    assert "Left out 14 pairs that the model saw" in result.stderr
    shutil.copytree(data / "Real-Overexp" / "test", tmp_path / "only" / "test")
    expected = {"over": cli_json("evaluate", model, "--data", data, "--json")["over"]}
    assert json.loads(result.stdout) == cli_json("evaluate", model, "--data", tmp_path / "only", "--json") == expected


def test_a_video_that_is_cut_short_is_refused(model, tmp_path):
    write_video(video := tmp_path / "a.mkv", [frame(n) for n in range(60)], 25, "ffv1", sound=False)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert "cut short" in cli("enhance", model, video, tmp_path / "b.mkv", code=2).stderr
    assert not (tmp_path / "b.mkv").exists()
