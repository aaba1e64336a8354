"""Whatever has happened to a sweep's folder, no command loses a model or a user's file."""

import json
import os
import random
import shutil

import pytest
from click.testing import CliRunner

from tests.support import cli, cli_json, frame, outcome, save, snapshot, without_ray
from tuner.cli import main

READERS = [["status"], ["trials"], ["report"], ["resume"]]


def lines_of(sweep):
    return (sweep / "journal.log").read_bytes().splitlines(keepends=True)


def weights_in(sweep):
    return {path.read_bytes() for path in sweep.rglob("model.safetensors")}


def without_first(lines, part):
    lost = next(line for line in lines if part in line)
    return [line for line in lines if line is not lost]


JOURNALS = {
    "missing": None,
    "empty": lambda lines: [],
    "older than the": lambda lines: lines[: len(lines) // 2],
    "a line before event": lambda lines: without_first(lines, b'"kind":"Trained"'),
    "trial 1 of the over study is missing": lambda lines: without_first(lines, b'"place":["over",1]'),
    "damaged": lambda lines: [*lines[:9], b"\0\0\0\n", *lines[10:]],
}


@pytest.mark.parametrize("found", JOURNALS)
def test_a_journal_that_is_not_whole_is_refused_and_accepted_only_on_request(found, small):
    lines, models, expected = lines_of(small), weights_in(small), outcome(small)
    (small / "journal.log").unlink()
    if JOURNALS[found]:
        (small / "journal.log").write_bytes(b"".join(JOURNALS[found](lines)))
    before = snapshot(small)
    for command in READERS:
        message = cli(*command, small, code=2).stderr
        assert all(part in message for part in ("journal.log", found, "--accept-older-journal"))
    assert snapshot(small) == before and len(cli_json("best", small, "--json")) == 2

    with without_ray():
        cli("resume", small, "--accept-older-journal")
    assert weights_in(small / "replaced") == models
    assert outcome(small) == expected


def test_a_finished_sweep_that_lost_only_its_last_line_goes_on(small):
    expected = outcome(small)
    (small / "journal.log").write_bytes(b"".join(lines_of(small))[:-20])
    with without_ray():
        cli("resume", small)
    assert outcome(small) == expected


def test_users_files_outlive_an_extension_and_so_does_a_former_champion(small):
    names = ["champions/over/model.onnx", "champions/over/figures/a.txt", "champions/notes.txt", "logs/tune/a.txt"]
    names += ["checkpoints/best.safetensors", "checkpoints/keep/a.txt", ".lease-old.json", ".shared-notes"]
    for name in names:
        (small / name).parent.mkdir(exist_ok=True)
        (small / name).write_text(name)
    models = weights_in(small)
    with without_ray():
        cli("resume", small, "--trials", 12)
    assert [(small / name).read_text() for name in names] == names
    assert weights_in(small) > models


@pytest.mark.parametrize("command", [["trials"], ["export", "--subset", "over"], ["report"], ["onnx"]])
def test_no_output_replaces_a_file_of_a_sweep_a_model_or_the_data(command, small, model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    (tmp_path / "pairs.csv").write_text("Input;Target\na.png;b.png\n")
    (tmp_path / "link").symlink_to(small / "journal.log")
    places = [
        small / name for name in ("journal.log", "logs/../sweep.yaml", "pairs.json", "champions/over/recipe.yaml")
    ]
    places += [next((small / "checkpoints").iterdir()), copy / "model.safetensors", copy / "training.json"]
    places += [tmp_path / "pairs.csv", tmp_path / "link", save(tmp_path / "frame.png", frame(0))]
    before = snapshot(tmp_path)
    for place in places:
        assert "is not replaced" in cli(*command, copy if command == ["onnx"] else small, "-o", place, code=2).stderr
    assert snapshot(tmp_path) == before


def test_an_output_replaces_an_earlier_one_but_corrected_frames_never_replace_targets(small, model, data, tmp_path):
    for _ in range(2):
        cli("trials", small, "-o", small / "trials.csv")
    split = shutil.copytree(data / "Real-Overexp" / "test", tmp_path / "test")
    loose = shutil.copytree(split / "Normal_frames", tmp_path / "good")
    for targets in (split / "Normal_frames", loose):
        message = cli("enhance", model, split / "Overexposed", targets, "--overwrite", code=2).stderr
        assert "frames of a data set" in message


@pytest.mark.parametrize(
    ("old", "new"), [("gamma: 1.0", "gamma: 3.0"), ("trials: 3", "trials: 9"), ("\nchecksum", "\n#")]
)
def test_an_edited_manifest_is_refused_with_the_way_to_change_a_sweep(old, new, small):
    text = (small / "sweep.yaml").read_text()
    (small / "sweep.yaml").write_text(text.replace(old, new))
    for command in (["resume"], ["export", "--subset", "over"]):
        message = cli(*command, small, code=2).stderr
        assert all(part in message for part in ("was edited", "--trials", "new sweep", "logs/sweep.yaml"))
    assert (small / "logs" / "sweep.yaml").read_text() == text
    (small / "sweep.yaml").write_text("# My notes\n" + text.replace("checkpoint_cap_gb: 20", "checkpoint_cap_gb: 5"))
    cli("resume", small)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("pairs.json", ["report"]),
        ("champions/over/scores.json", ["best"]),
        ("champions/over/model.json", ["best"]),
        ("champions/over/seen.txt", ["report"]),
        ("champions/over/recipe.yaml", ["export", "--subset", "over"]),
    ],
)
@pytest.mark.parametrize("kept", [0, 0.9])
def test_a_file_that_is_empty_or_cut_is_named_and_resume_restores_it(name, command, kept, small):
    whole = (small / name).read_bytes()
    (small / name).write_bytes(whole[: int(kept * len(whole))])
    message = cli(*command, small, code=2).stderr
    assert name in message and "tuner resume" in message
    cli("resume", small)
    assert (small / name).read_bytes() == whole and not (small / "replaced").exists()


@pytest.mark.parametrize("change", [{"best_epoch": None}, {"verdict": {}}])
def test_a_card_with_a_wrong_value_is_restored(change, small):
    whole = (card := small / "champions" / "over" / "model.json").read_text()
    card.write_text(json.dumps(json.loads(whole) | change))
    assert "model.json is missing or damaged" in cli("best", small, code=2).stderr
    cli("resume", small)
    assert card.read_text() == whole


def test_without_the_champions_folder_every_command_names_resume(small):
    before = snapshot(small / "champions")
    shutil.rmtree(small / "champions")
    for command, code in ((["best"], 0), (["status"], 0), (["report"], 2), (["export", "--subset", "over"], 2)):
        assert "tuner resume" in cli(*command, small, code=code).output
    cli("resume", small)
    assert snapshot(small / "champions") == before


def damage(sweep, dice):
    """Delete, empty or cut a file, or add one. Returns the files that were added."""
    files = sorted(path for path in sweep.rglob("*") if path.is_file() and not path.name.startswith("mine"))
    area = dice.choice(["champions", "champions", "checkpoints", sweep.name, sweep.name])
    path = dice.choice([path for path in files if area in (path.parent.name, path.parents[1].name)] or files)
    match dice.choice(["delete", "empty", "cut", "add"]):
        case "delete":
            path.unlink()
        case "empty":
            path.write_bytes(b"")
        case "cut":
            os.truncate(path, int(dice.random() * path.stat().st_size))
        case "add":
            added = path.parent / dice.choice(["", "more"]) / f"mine{path.suffix}"
            added.parent.mkdir(exist_ok=True)
            added.write_text("mine")
            return [added]
    return []


@pytest.mark.parametrize("seed", range(int(os.environ.get("TUNER_TEST_DAMAGE_SEEDS", 24))))
def test_after_random_damage_no_command_crashes_and_no_intact_model_or_foreign_file_is_lost(
    seed, small, data, tmp_path
):
    dice, models = random.Random(seed), weights_in(small)
    foreign = [path for _ in range(dice.randint(1, 4)) for path in damage(small, dice)]
    intact, champion = models & weights_in(small), small / "champions" / "over"
    commands = [[*command, small] for command in (*READERS, ["best"], ["export", "--subset", "over"])]
    commands += [["trials", small, "--epochs"], ["evaluate", champion, "--data", data]]
    commands += [["enhance", champion, next(data.rglob("*.png")), tmp_path / "out.png"]]
    commands += [["launch", "slurm", "--time", "1h", "--dry-run", "--", "resume", small]]
    dice.shuffle(commands)
    for command in [*commands, ["resume", small, "--accept-older-journal"]]:
        before = snapshot(small)
        with without_ray():
            result = CliRunner().invoke(main, list(map(str, command)), catch_exceptions=False)
        assert result.exit_code in (0, 2), result.output
        assert result.exit_code == 0 or snapshot(small) == before
        assert intact <= weights_in(small) and all(path.read_text() == "mine" for path in foreign)
    if "sweep.yaml" not in result.stderr:
        assert result.exit_code == 0 and not cli_json("status", small, "--json")["needs_resume"]
