import json
import os
import signal
import stat
from pathlib import Path

import pytest

import tuner
from tests.support import cli, cli_json, faulty, finish, frame, save, snapshot, start, text_of, tiny_recipe, wait_until


def arguments(tmp_path, data, settings):
    (tmp_path / "r.yaml").write_text(tiny_recipe(settings).to_yaml())
    return ["train", tmp_path / "r.yaml", "--data", data, "--subset", "over", "--json", "--out"]


def test_an_interrupted_training_continues_to_the_same_weights(tmp_path, data):
    train, out = arguments(tmp_path, data, {"phase1.epochs": 40}), tmp_path / "cut"
    for number, code, epochs in ((signal.SIGTERM, 75, 3), (signal.SIGKILL, -signal.SIGKILL, 12)):
        process = start(*train, out)
        wait_until(lambda epochs=epochs: text_of(out / "training.json").count('"position"') >= epochs, process)
        process.send_signal(number)
        finish(process, code)
    assert "another training, which differs in seed" in cli(*train, out, "--set", "seed=1", code=2).stderr
    resumed = cli(*train, out)
    assert "epoch 12/" not in resumed.stderr and "epoch 43/43" in resumed.stderr
    assert json.loads(resumed.stdout)["validation_ssim"] == cli_json(*train, tmp_path / "whole")["validation_ssim"]
    assert (out / "model.safetensors").read_bytes() == (tmp_path / "whole" / "model.safetensors").read_bytes()
    assert not (out / "checkpoints").exists()


def test_a_finished_model_and_other_files_are_never_overwritten(tmp_path, data):
    train = arguments(tmp_path, data, {})
    first = cli_json(*train, tmp_path / "m")
    before = snapshot(tmp_path)
    assert cli_json(*train, tmp_path / "m") == first
    assert "differs in loss.beta" in cli(*train, tmp_path / "m", "--set", "loss.beta=3", code=2).stderr
    assert "already holds files" in cli(*train, tmp_path, code=2).stderr
    assert snapshot(tmp_path) == before


def test_longer_trains_the_stretched_recipe_and_stores_it(tmp_path, data):
    train = arguments(tmp_path, data, {})
    assert "epoch 12/12" in cli(*train, tmp_path / "m", "--longer", 2).stderr
    assert tuner.load_recipe(tmp_path / "m" / "recipe.yaml") == tiny_recipe().longer(2)
    tuner.train(tiny_recipe(), data, "over", tmp_path / "again", longer=2)
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("m", "again")}) == 1
    assert "differs in phase1.epochs" in cli(*train, tmp_path / "m", code=2).stderr
    for factor in ("0", "nan", "1e9"):
        assert "--longer should be from 1 to" in cli(*train, tmp_path / "no", "--longer", factor, code=2).stderr
    assert not (tmp_path / "no").exists()


def test_train_takes_the_recipes_keys_for_its_subset(tmp_path, data):
    train = arguments(tmp_path, data, {})
    train[1].write_text(train[1].read_text() + "per_subset: {over: {seed: 5}, under: {seed: 6}}")
    cli(*train, tmp_path / "m")
    assert tuner.load_recipe(tmp_path / "m" / "recipe.yaml").seed == 5
    assert tuner.train(train[1], data, "under", tmp_path / "u").recipe.seed == 6


def test_frames_of_mixed_odd_and_tiny_sizes_train_and_score(tmp_path):
    sizes = [(5, 7), (33, 91), (130, 65)]
    for n, split in enumerate(["train", "validation", "test"] * 3):
        pixels = frame(n, *sizes[n // 3])
        save(tmp_path / "d" / split / "Normal" / f"{n}.png", pixels)
        save(tmp_path / "d" / split / "Overexposed" / f"{n}.png", faulty(pixels, "over"))
    trained = cli_json(*arguments(tmp_path, tmp_path / "d", {"phase1.patch": 64}), tmp_path / "m")
    scores = cli_json("evaluate", tmp_path / "m", "--data", tmp_path / "d", "--split", "validation", "--json")["over"]
    assert (scores["images"], scores["ssim"]) == (3, pytest.approx(trained["validation_ssim"], abs=1e-4))


def test_a_model_that_makes_images_worse_says_so(tmp_path, data):
    untrained = {
        "model.name": "lmspec",
        "model.identity_start": False,
        "phase1.epochs": 1,
        "phase2.epochs": 0,
        "phase1.lr": 1e-9,
    }
    assert "makes overexposed images worse" in cli(*arguments(tmp_path, data, untrained), tmp_path / "m").stderr
    notes = cli("evaluate", tmp_path / "m", "--data", data).stderr
    assert "makes overexposed images worse" in notes and "changes well-exposed frames too" in notes


def interrupted(tmp_path, data):
    def stop(epoch):
        if epoch.epoch == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tuner.train(tiny_recipe(), data, "over", tmp_path / "m", on_epoch=stop)
    return [*arguments(tmp_path, data, {}), tmp_path / "m"]


def test_a_checkpoint_and_its_name_are_on_the_disk_before_an_older_one_goes(tmp_path, data, monkeypatch):
    synced, unlink, fsync, removed = set(), Path.unlink, os.fsync, []

    def record(descriptor):
        fsync(descriptor)
        status = os.fstat(descriptor)
        synced.update(os.listdir(descriptor) if stat.S_ISDIR(status.st_mode) else [status.st_ino])  # noqa: PTH208

    def checked_unlink(path, **options):
        if "-epoch" in path.name:
            last = json.loads((tmp_path / "m" / "training.json").read_text())["epochs"][-1]
            needed = [path.with_name(name) for name in (last["checkpoint"], last["weights"]) if name]
            removed.append(all({each.name, each.stat().st_ino} <= synced for each in needed if each.exists()))
        unlink(path, **options)

    monkeypatch.setattr(os, "fsync", record)
    monkeypatch.setattr(Path, "unlink", checked_unlink)
    tuner.train(tiny_recipe(), data, "over", tmp_path / "m")
    assert len(removed) > 5 and all(removed)


def test_a_damaged_checkpoint_costs_one_epoch_and_is_named_and_a_users_file_stays(tmp_path, data):
    train, checkpoints = interrupted(tmp_path, data), tmp_path / "m" / "checkpoints"
    next(checkpoints.glob("*epoch4-state*")).write_bytes(b"")
    (checkpoints / "notes.txt").write_text("mine")
    assert "Training again from epoch 4" in cli(*train).stderr
    assert [path.name for path in checkpoints.iterdir()] == ["notes.txt"]


def test_an_empty_history_is_named_with_its_remedy(tmp_path, data):
    train = interrupted(tmp_path, data)
    (tmp_path / "m" / "training.json").write_text("")
    assert "training.json is damaged. Restore it from a copy, or train into" in cli(*train, code=2).stderr


@pytest.mark.parametrize("name", ["scores.json", "model.json", "seen.txt", "recipe.yaml"])
def test_a_model_that_lost_a_file_is_made_whole_without_training(name, tmp_path, data):
    cli(*(train := [*arguments(tmp_path, data, {}), tmp_path / "m"]))
    before = snapshot(tmp_path / "m")
    (tmp_path / "m" / name).write_text("")
    assert "epoch 1/" not in cli(*train).stderr
    assert snapshot(tmp_path / "m") == before
