"""Sweeps of users' own networks and starting weights."""

import shlex
import shutil
import signal

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import (
    cli,
    cli_json,
    epochs_recorded,
    finish,
    outcome,
    run,
    start,
    wait_until,
    without_ray,
    write_space,
)
from tests.training.test_plugins import AWKWARD, BRIEF, PLUGIN
from tuner.config.plugins import Plugin, Plugins
from tuner.config.recipe_file import load_recipe
from tuner.config.space_file import load_space

SEARCH = {
    "model.args.widths": [[4, 6], [6, 8]],
    "model.args.dropout": {"low": 0, "high": 0.5},
    "loss.extra.smoothness": {"low": 0.1, "high": 2},
    "phase2.lr": [1e-4, 1e-3],
}


def test_a_killed_sweep_of_an_awkward_network_ends_as_a_whole_one_and_its_recipe_repeats_the_score(data, tmp_path):
    plugin = shutil.copy(PLUGIN, tmp_path)
    recipe = AWKWARD | {"objective": "psnr", "phase1.epochs": 2, "phase2.epochs": 2}
    space = write_space(tmp_path / "s.yaml", recipe, search=SEARCH, finals={"candidates": 1})
    how, out = ["--workers", 1, "--plugin", plugin], tmp_path / "killed"
    sweep = ["sweep", space, "--data", data, "--subsets", "under", *how, "--out"]
    run(*sweep, tmp_path / "whole")
    driver = start(*sweep, out)
    wait_until(lambda: epochs_recorded(out) >= 9, driver)
    driver.kill()
    finish(driver, -signal.SIGKILL)

    assert "needs Awkward, smoothness, from the plug-in awkward.py" in cli("resume", out, code=2).stderr
    (tmp_path / "edited.py").write_text(PLUGIN.read_text().replace("0.3", "0.4"))
    assert "has changed since this sweep began" in cli("resume", out, "--plugin", tmp_path / "edited.py", code=2).stderr
    run("resume", out, *how)
    assert outcome(out) == outcome(tmp_path / "whole")
    assert "Worst, under" in (out / "report.html").read_text()

    for command in (["status"], ["trials"], ["report"], ["export", "--subset", "under", "-o", tmp_path / "r.yaml"]):
        cli(*command, out)
    champion, rows = cli_json("best", out, "--json")["under"], cli_json("trials", out, "--format", "json")
    assert {row["model.args.widths"] for row in rows} == {"[4, 6]", "[6, 8]"}
    assert any(row["role"] == "fork" and row["epochs"] < row["position"] for row in rows)
    leader = cli_json("status", out, "--json")["studies"]["under"]["leader"]
    assert rows[leader]["validation_psnr"] == max(row["validation_psnr"] for row in rows)
    train = ["train", tmp_path / "r.yaml", "--data", data, "--subset", "under", "--out", tmp_path / "m", "--json"]
    again = cli_json(*train, "--plugin", plugin)
    assert (again["validation_psnr"], again["scores"]) == (champion["validation_psnr"], champion["scores"])


def test_a_worker_runs_the_plug_in_as_it_was_even_if_the_file_has_changed(tmp_path):
    (tmp_path / "mine.py").write_text("from beside_mine import term\n")
    (tmp_path / "beside_mine.py").write_text("def term():\n    return 'then'\n")
    sent = Plugin.located(tmp_path / "mine.py")
    (tmp_path / "beside_mine.py").write_text("def term():\n    return 'now'\n")
    assert Plugins([sent]).find("term", "loss term")() == "then"


def test_a_launched_job_gets_a_copy_of_the_plug_in(data, tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho 7\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    space, out = write_space(tmp_path / "s.yaml", AWKWARD), tmp_path / "out"
    launch = ["launch", "slurm", "--time", "1h", "--", "sweep", space, "--data", data, "--out", out]
    assert "unknown network 'Awkward'" in cli(*launch, code=2).stderr
    cli(*launch, "--plugin", PLUGIN)
    (option,) = (word for word in shlex.split((out / "slurm" / "job-1.sh").read_text(), True) if "--plugin" in word)
    copy = Plugin.located(option.removeprefix("--plugin="))
    assert copy.root.parent == out / "slurm" and copy.checksum == Plugin.located(PLUGIN).checksum


def test_a_sweep_searches_the_compact_generators_width_and_writes_a_curve_for_each_trial(data, tmp_path):
    search = {"model.args.width": {"low": 4, "high": 12, "step": 4}}
    space, out = write_space(tmp_path / "s.yaml", BRIEF, search=search), tmp_path / "out"
    with without_ray():
        cli("sweep", space, "--data", data, "--subsets", "under", "--out", out)
    rows = cli_json("trials", out, "--format", "json")
    assert {row["model.args.width"] for row in rows} == {None, 4, 8, 12}
    for row in rows:
        events = EventAccumulator(str(out / "tensorboard" / "under" / f"trial-{row['trial']}-{row['role']}")).Reload()
        assert events.Scalars("validation/ssim")[0].value == pytest.approx(row["validation_ssim"])


def test_a_fine_tuning_sweep_goes_on_when_its_start_has_gone(model, data, tmp_path):
    old, out = shutil.copytree(model, tmp_path / "old"), tmp_path / "out"
    space = write_space(tmp_path / "s.yaml", BRIEF | {"model.start": "old"}, search={"loss.beta": [1, 2, 3]}, trials=2)
    with without_ray():
        cli("sweep", space, "--data", data, "--subsets", "under", "--out", out)
        shutil.rmtree(old)
        cli("resume", out, "--trials", 4)
    assert min(row["validation_ssim"] for row in cli_json("trials", out, "--format", "json")) > 0.85
    assert (out / "champions" / "under" / "seen.txt").read_text() == (model / "seen.txt").read_text()
    cli("export", out, "--subset", "under", "-o", tmp_path / "r.yaml")
    cli("train", tmp_path / "r.yaml", "--data", data, "--subset", "under", "--out", tmp_path / "m")
    assert (tmp_path / "m" / "seen.txt").read_text() == (model / "seen.txt").read_text()


def test_each_plug_in_gets_its_own_neighbours_as_they_are_now(tmp_path):
    def value_beside(folder, value):
        folder.mkdir(exist_ok=True)
        (folder / "net.py").write_text("from neighbour_of_mine import value\n")
        (folder / "neighbour_of_mine.py").write_text(f"value = {value}\n")
        return Plugins([folder / "net.py"]).find("value", "name")

    assert [value_beside(tmp_path / name, value) for name, value in zip("aab", (1, 2, 3))] == [1, 2, 3]


def test_a_file_inside_a_package_and_its_copy_are_the_same_plug_in_as_its_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (package := tmp_path / "their_lab").mkdir()
    for name, source in {"__init__": "", "net": "from .parts import value\n", "parts": "value = 5\n"}.items():
        (package / f"{name}.py").write_text(source)
    named = Plugin.located("their_lab.net")
    named.copied_to(tmp_path / "copy")
    for path in (package / "net.py", tmp_path / "copy" / named.entry):
        assert Plugin.located(path).checksum == named.checksum and Plugins([path]).find("value", "name") == 5


def test_a_searched_name_keeps_the_spaces_arguments_but_a_new_network_drops_its_bases(tmp_path):
    model = {"model": {"name": "First", "args": {"width": 12}, "output": 1}}
    base = (
        load_space(write_space(tmp_path / "s.yaml", model, search={"model.name": ["First", "Second"]}))
        .studies["over"]
        .base
    )
    assert base.changed({"model.name": "Second"}).model.args == {"width": 12}
    (tmp_path / "r.yaml").write_text(base.to_yaml())
    assert load_recipe(tmp_path / "r.yaml", {"model.name": "lmspec"}).model.args == {}


def test_listed_recipes_of_different_networks_keep_the_settings_that_they_share(tmp_path):
    recipes = {name: {"model": {"name": name, "output": 1, "args": {"width": 3}}} for name in ("First", "Second")}
    study = load_space(write_space(tmp_path / "s.yaml", recipes=recipes)).studies["over"]
    second = study.base.changed(study.fixed["Second"]).model
    assert (second.name, second.output, second.args) == ("Second", 1, {"width": 3})
