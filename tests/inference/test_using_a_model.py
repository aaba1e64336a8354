import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import tuner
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


def test_jpegs_can_come_out_without_loss_unless_two_would_share_a_name(model, tmp_path):
    Image.fromarray(faulty(frame(0), "under")).save(source := save(tmp_path / "in" / "a.jpg", frame(0)))
    cli("enhance", model, source.parent, tmp_path / "out", "--format", "png")
    assert (read_image(tmp_path / "out" / "a.png") == tuner.load_model(model)(read_image(source))).all()
    assert "named b.jpg" in cli("enhance", model, source, tmp_path / "b.jpg", "--format", "png", code=2).stderr
    save(tmp_path / "in" / "a.png", frame(1))
    assert "share an output" in cli("enhance", model, source.parent, tmp_path / "new", "--format", "png", code=2).stderr


def test_stacks_dangling_links_and_huge_frames_are_named_and_the_rest_are_corrected(model, tmp_path, monkeypatch):
    folder = save(tmp_path / "in" / "z.png", frame(0)).parent
    first, *more = (Image.fromarray(frame(n)) for n in range(5))
    for name in ("stack.tif", "moving.webp", "camera.jpg"):
        first.save(folder / name, "MPO" if name.endswith("jpg") else None, save_all=True, append_images=more)
    (folder / "torn.tif").write_bytes((folder / "stack.tif").read_bytes()[:18_650])
    for name in ("gone.png", "gone.mp4"):
        (folder / name).symlink_to(tmp_path / "nothing")
    Image.new("RGB", (8000, 6000)).save(folder / "huge.jpg")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    message = cli("enhance", model, folder, tmp_path / "out", code=1).stderr
    for part in ("stack.tif: it holds 5", "moving.webp: it holds 5", "gone.png: No such", "gone.mp4: No such"):
        assert part in message
    assert "torn.tif: " in message and "huge.jpg: too large for the memory" in message
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"camera.jpg", "z.png"}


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
