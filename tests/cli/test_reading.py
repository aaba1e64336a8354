import csv
import io
import json
import os
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import pyarrow.parquet
import pytest

from tests.support import ROOT, cli, cli_json, run, snapshot, without_ray
from tuner.search import finals
from tuner.sweep.creation import reserve
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import read_state
from tuner.system.formats import FORMAT


@pytest.mark.parametrize("command", ["--help", "status", "trials", "best", "export --subset over"])
def test_reading_a_sweep_loads_neither_torch_nor_ray_and_changes_nothing(command, finished):
    before = snapshot(finished)
    result = run(*command.split(), finished, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "click" in loaded and not loaded & {"torch", "ray", "scipy", "skimage"}
    assert result.stdout
    assert snapshot(finished) == before


@pytest.mark.parametrize("view", [[], ["--epochs"]])
def test_json_csv_and_parquet_hold_the_same_rows(view, finished, tmp_path):
    rows = cli_json("trials", finished, *view, "--format", "json")
    cli("trials", finished, *view, "-o", tmp_path / "t.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "t.parquet").to_pylist() == rows
    from_csv = csv.DictReader(io.StringIO(cli("trials", finished, *view, "--format", "csv").stdout))
    assert [float(row["validation_ssim"]) for row in from_csv] == [row["validation_ssim"] for row in rows]


def test_trials_sort_and_limit(finished):
    scores = [row["validation_ssim"] for row in cli_json("trials", finished, "--subset", "under", "--format", "json")]
    top = cli_json(
        "trials", finished, "--subset", "under", "--sort", "validation_ssim", "--limit", 3, "--format", "json"
    )
    assert [row["validation_ssim"] for row in top] == sorted(scores, reverse=True)[:3]
    assert len(cli("trials", finished, "--limit", 2).stdout.splitlines()) == 3
    assert "Did you mean phase1.lr?" in cli("trials", finished, "--sort", "phase1_lr", code=2).stderr
    assert "needs --subset" in cli("trials", finished, "--trial", 1, code=2).stderr


def test_watching_a_finished_sweep_ends_and_names_the_next_command(finished):
    assert "Next: tuner best" in cli("status", finished, "--watch").stdout


@pytest.mark.parametrize("command", ["status", "trials", "best", "report", "resume"])
def test_a_folder_that_is_no_sweep_or_a_newer_one_is_refused(command, tmp_path):
    assert "not a sweep folder" in cli(command, tmp_path, code=2).stderr
    (tmp_path / "sweep.yaml").write_text("format: 99\nsomething: new\n")
    assert "has format 99" in cli(command, tmp_path, code=2).stderr
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("tuner sw", "sweep"), ("tuner sweep qu", "quick"), ("tuner train --set loss.al", "loss.alpha=")],
)
def test_the_shell_completes_commands_spaces_and_settings(typed, offered):
    words = {"_TUNER_COMPLETE": "bash_complete", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert run(env=os.environ | words).stdout.split() == [f"plain,{offered}"]


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_sweep_and_a_model_of_each_format_open_whole_and_the_sweep_goes_on(number, tmp_path):
    sweep = unpacked(f"format-{number}", tmp_path)
    assert cli_json("status", sweep, "--json")["state"] == "finished"
    assert_has_the_trials_that_were_stored(sweep)
    champion = cli_json("best", sweep, "--json")["under"]
    scores = cli_json("evaluate", champion["model"], "--data", sweep / "data", "--json")["under"]
    assert scores["ssim"] == pytest.approx(champion["scores"]["under"]["ssim"], abs=2e-3)
    assert scores["ssim"] > scores["input"]["ssim"] + 0.05
    cli("report", sweep)
    with without_ray():
        cli("resume", sweep, "--trials", 6)
    assert sum(cli_json("status", sweep, "--json")["studies"]["under"]["trials"].values()) >= 5
    resumed = SweepFolder.open(sweep)
    assert resumed.manifest.format == FORMAT
    assert resumed.recipe("under", {}).optimiser.name == ("adam" if number == 1 else "muon")


def assert_has_the_trials_that_were_stored(sweep):
    stored = json.loads((sweep.parent / "trials.json").read_text())
    for row, then in zip(cli_json("trials", sweep, "--finals", "--format", "json"), stored, strict=True):
        assert row.items() >= then.items()


def unpacked(name, folder):
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / "sweep"


def test_an_unfinished_sweep_of_0_3_0_goes_on_with_its_own_splits_and_holds_its_finals_anew(tmp_path):
    sweep = unpacked("unfinished-0.3.0", tmp_path)
    assert "some rows have a group" in cli("data", "check", sweep / "data" / "pairs.csv", code=2).stderr
    assert cli_json("status", sweep, "--json")["state"] == "interrupted"
    before = cli_json("trials", sweep, "--finals", "--format", "json")
    assert_has_the_trials_that_were_stored(sweep)
    splits = [(pair.input, pair.split, pair.family) for pair in SweepFolder.open(sweep).read_record().pairs]

    with without_ray():
        cli("resume", sweep)
    folder = SweepFolder.open(sweep)
    assert [(pair.input, pair.split, pair.family) for pair in folder.read_record().pairs] == splits
    wider = folder.read_record().opened(folder.data, folder.manifest.data.rules).with_extra_validation(0.2)
    validation = json.loads((tmp_path / "validation.json").read_text())
    assert [pair.input for pair in wider.select("under", "validation")] == validation
    assert cli_json("best", sweep, "--json")["under"]["rerun"] >= len(before)

    (sweep / "data" / "dark" / "3.png").write_bytes((sweep / "data" / "dark" / "4.png").read_bytes())
    assert "1 pair missing: dark/3.png" in cli("resume", sweep, code=2).stderr


def test_extending_a_sweep_of_an_earlier_version_compares_only_this_versions_reruns(tmp_path):
    sweep = unpacked("format-1", tmp_path)
    old = len(cli_json("trials", sweep, "--finals", "--format", "json"))
    weights = (sweep / "champions" / "under" / "model.safetensors").read_bytes()
    with without_ray():
        cli("resume", sweep, "--trials", 14)
    study = read_state(SweepFolder.open(sweep)).studies["under"]
    compared = [run.number for trial in finals.entrants(study) for run in finals.runs_of(study, trial)]
    assert len(compared) >= 4 and min(compared) >= old
    assert (sweep / "replaced" / "under-1" / "model.safetensors").read_bytes() == weights


def test_an_edit_to_an_earlier_formats_manifest_is_found_by_its_champion(tmp_path):
    manifest = unpacked("format-1", tmp_path) / "sweep.yaml"
    manifest.write_text(re.sub(r"gamma: [\d.]+", "gamma: 7", manifest.read_text()))
    assert "one was edited" in cli("resume", manifest.parent, code=2).stderr


def test_the_wheel_holds_every_file_and_works_outside_the_checkout(data, tmp_path):
    source = tmp_path / "source"
    for name in ("tuner", "search_spaces"):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run("-m", "build", "--no-isolation", "--outdir", tmp_path, source, python=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    wanted = {
        Path(folder, name).relative_to(source)
        for folder, _, names in os.walk(source / "tuner", followlinks=True)
        for name in names
    }
    assert wanted == {path.relative_to(site) for path in snapshot(site / "tuner")}
    script = (
        "import tuner.config.space_file as s, tuner.config.recipe_file as r\n"
        "print(s.__file__, *(s.load_space(name).name for name in r.builtin_names('space')))"
    )
    found = run("-c", script, python=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}).stdout.split()
    assert found == [
        str(site / "tuner/config/space_file.py"),
        "ablation",
        "compact",
        "demo",
        "lmspec-fast",
        "paper",
        "quick",
    ]


def test_a_sweep_that_is_still_queued_says_so(tmp_path):
    reserve(tmp_path)
    assert "has not started" in cli("status", tmp_path, code=2).stderr
