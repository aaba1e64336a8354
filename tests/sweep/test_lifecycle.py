"""Whole sweeps, through the real command, on real Ray."""

import json
import shutil

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from tests.support import cli, cli_json, outcome, run, snapshot, without_ray, workers_started, write_space
from tuner.config.recipe_file import load_recipe
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import read_state


def test_a_sweep_goes_through_every_stage_to_three_champions(finished, shared):
    status, best = (cli_json(name, finished, "--json") for name in ("status", "best"))
    assert status["state"] == "finished"
    assert list(best) == ["over", "under", "combined"]
    assert [list(champion["scores"]) for champion in best.values()] == [["over"], ["under"], ["over", "under"]]
    for subset, study in status["studies"].items():
        assert study["trials"]["pruned"] and study["trials"]["complete"] >= 2 and sum(study["trials"].values()) == 8
        assert not best[subset]["provisional"] and best[subset]["verdict"]["looks"] == 1
    rows = cli_json("trials", finished, "--finals", "--format", "json")
    assert {row["role"] for row in rows} == {"reference", "proposal", "fork", "control", "final"}
    assert any(row["discriminator"] for row in cli_json("trials", finished, "--epochs", "--format", "json"))
    assert "tuner export" in (shared / "whole.out").read_text()
    assert all("worker time" in line for line in (shared / "whole.err").read_text().splitlines()[1:])
    assert {path.name for path in finished.iterdir() if not path.match("wider-*.yaml")} == {
        *("sweep.yaml", "pairs.json", "journal.log", "report.html", "report-frames"),
        *("champions", "checkpoints", "logs", "tensorboard"),
    }


def test_all_studies_share_the_same_warm_workers(finished):
    assert len(workers_started(finished)) == 2


def test_the_journal_is_an_ordinary_optuna_study(finished):
    study = optuna.load_study(
        study_name="under", storage=JournalStorage(JournalFileBackend(str(finished / "journal.log")))
    )
    rows = cli_json("trials", finished, "--subset", "under", "--finals", "--format", "json")
    for trial, row in zip(study.trials, rows, strict=True):
        assert trial.params["phase1.lr"] == row["phase1.lr"]
        assert max(trial.intermediate_values.values()) == row["validation_ssim"]
        assert trial.value == (row["validation_ssim"] if row["state"] == "complete" else None)


@pytest.mark.parametrize("subset", ["over", "combined"])
def test_the_exported_recipe_trains_the_champions_weights_which_are_its_peaks(subset, finished, data, tmp_path):
    champion = cli_json("best", finished, "--json")[subset]
    cli("export", finished, "--subset", subset, "-o", tmp_path / "r.yaml")
    assert load_recipe(tmp_path / "r.yaml").model_dump() == champion["recipe"]
    trained = cli_json(
        "train", tmp_path / "r.yaml", "--data", data, "--subset", subset, "--out", tmp_path / "m", "--json"
    )
    assert trained["validation_ssim"] == champion["validation_ssim"]
    for name in ("model.safetensors", "scores.json"):
        assert (tmp_path / "m" / name).read_bytes() == (finished / "champions" / subset / name).read_bytes()

    history = cli_json("trials", finished, "--subset", subset, "--trial", champion["rerun"], "--format", "json")
    assert champion["validation_ssim"] == max(epoch["validation_ssim"] for epoch in history)
    scores = cli_json("evaluate", champion["model"], "--data", data, "--split", "validation", "--json").values()
    assert sum(each["ssim"] for each in scores) / len(scores) == pytest.approx(champion["validation_ssim"], abs=1e-4)
    assert cli_json("evaluate", champion["model"], "--data", data, "--json") == champion["scores"]


def test_fixed_recipes_fork_print_table_2_and_equal_trainings_from_scratch(data, tmp_path):
    recipes = {
        "plain": {"loss.delta": 0},
        "=cmd|<script>": {"loss.delta": 0.001},
        "later": {"discriminator.start_epoch": 2},
    }
    space, out = write_space(tmp_path / "s.yaml", recipes=recipes), tmp_path / "out"
    with without_ray():
        printed = cli("sweep", space, "--data", data, "--out", out, "--subsets", "over,combined").stdout
    for name in recipes:
        assert f"\n{name}, separate " in printed and f"\n{name}, combined " in printed
    assert "uncorrected input" in printed

    folder = SweepFolder.open(out)
    for fork in read_state(folder).studies["over"].trials[1:]:
        assert (fork.shared, fork.epochs) == (4, 2) and fork.best.epoch > 4
        (tmp_path / "r.yaml").write_text(folder.recipe("over", fork.params).to_yaml())
        cli(
            "train",
            tmp_path / "r.yaml",
            "--data",
            data,
            "--subset",
            "over",
            "--out",
            model := tmp_path / str(fork.number),
        )
        assert (model / "model.safetensors").read_bytes() == (folder.checkpoints / fork.best.weights).read_bytes()

    # The user's name stays text.
    assert ",'=cmd|<script>," in cli("trials", out, "--format", "csv").stdout
    assert "=cmd|&lt;script&gt;" in (page := (out / "report.html").read_text()) and "|<script>" not in page


def test_more_trials_extend_a_finished_sweep_and_asking_again_is_harmless(uninterrupted, tmp_path):
    sweep = shutil.copytree(uninterrupted, tmp_path / "copy")
    before = cli_json("trials", sweep, "--finals", "--format", "json")
    with without_ray():
        cli("resume", sweep, "--trials", 16)
    after = cli_json("trials", sweep, "--finals", "--format", "json")
    assert sum(row["role"] != "final" for row in after) >= 15
    for old, new in zip(before, after):
        assert new["phase1.lr"] == old["phase1.lr"]
        assert new["epochs"] - old["epochs"] == new["position"] - old["position"]
    journal = (sweep / "journal.log").read_bytes()
    for again in (["--trials", 16], []):
        assert "Finished" in run("resume", sweep, *again).stdout
    assert (sweep / "journal.log").read_bytes() == journal


def test_a_budget_that_ends_in_mid_trial_leaves_a_usable_provisional_champion(data, tmp_path):
    space, out = write_space(tmp_path / "s.yaml", {"phase1.epochs": 5000}), tmp_path / "out"
    printed = run(
        "sweep", space, "--data", data, "--out", out, "--subsets", "over", "--workers", 1, "--budget", "3s"
    ).stdout
    assert "ran out" in printed and "--budget" in printed
    champion = cli_json("best", out, "--json")["over"]
    assert champion["provisional"] and champion["scores"] is None
    assert cli_json("evaluate", champion["model"], "--data", data, "--json")["over"]["images"] == 4
    *earlier, last = (epoch["seconds"] for epoch in cli_json("trials", out, "--epochs", "--format", "json"))
    assert sum(earlier) - 0.05 < 3 <= sum(earlier) + last + 0.05

    assert (
        "the time limit" in run("resume", out, "--budget", "1h", "--time-limit", "5s", "--workers", 1, code=75).stderr
    )
    assert cli_json("status", out, "--json")["state"] == "interrupted"
    assert cli_json("best", out, "--json")["over"]["provisional"]


def test_diverged_trials_fail_with_their_reason_in_a_sweep_of_one_fault(data, tmp_path):
    search, out = {"phase1.lr": [1e30, 1e-3], "phase1.batch_size": [2, 4]}, tmp_path / "out"
    space = write_space(tmp_path / "s.yaml", search=search)
    with without_ray():
        result = cli("sweep", space, "--data", data / "Real-Underexp", "--out", out)
    assert "Only the under study runs" in result.stderr
    rows = cli_json("trials", out, "--format", "json")
    assert [row["state"] == "failed" for row in rows] == [row["phase1.lr"] == 1e30 for row in rows]
    assert {row["failure"] for row in rows} == {None, "The loss became nan in epoch 1."}
    assert cli_json("best", out, "--json")["under"]["recipe"]["phase1"]["lr"] < 1
    refusal = cli("sweep", "quick", "--data", data / "Real-Underexp", "--subsets", "combined", code=2).stderr
    assert "only underexposed pairs" in refusal


def test_a_sweep_whose_trials_all_fail_alike_stops_early_and_says_why_once(data, tmp_path):
    space, out = write_space(tmp_path / "s.yaml", trials=100), tmp_path / "out"
    result = run("sweep", space, "--data", data, "--out", out, "--set", "phase1.lr=1e30", code=1)
    assert (result.stdout + result.stderr).count("became nan") == 1
    assert len(cli_json("trials", out, "--format", "json")) < 10
    assert cli_json("status", out, "--json")["state"] == "failed"
    assert cli_json("best", out, "--json") == {}
    assert "became nan" in (out / "report.html").read_text()


def test_gpus_that_do_not_exist_are_refused(data, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run("sweep", "quick", "--data", data, "--out", tmp_path / "a" / "out", "--gpus-per-worker", 1, code=2)
    assert "no GPU was found: there is 1 node with" in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_used_folder_is_refused_and_left_alone(finished, data, tmp_path):
    before = snapshot(finished)
    assert "tuner resume" in cli("sweep", "quick", "--data", data, "--out", finished, code=2).stderr
    assert "tuner resume" in cli("demo", "--out", finished, code=2).stderr
    assert snapshot(finished) == before
    (tmp_path / "data").mkdir()
    assert "already holds files" in cli("demo", "--out", tmp_path, code=2).stderr


def test_checkpoints_stay_under_the_cap_and_what_was_deleted_is_recomputed(serial, uninterrupted, tmp_path):
    space, out = tmp_path / "s.yaml", tmp_path / "out"
    space.write_text(serial[1].read_text() + "checkpoint_cap_gb: 0.03\n")
    with without_ray():
        cli("sweep", space, *serial[2:], "--out", out)
    capped, free = (sum(path.stat().st_size for path in (s / "checkpoints").iterdir()) for s in (out, uninterrupted))
    assert capped <= 0.03e9 < free / 2
    assert outcome(out) == outcome(uninterrupted)


def test_a_dry_run_forecasts_the_cost_and_starts_nothing(data, tmp_path):
    space = write_space(tmp_path / "s.yaml", {"loss.delta": 0}, finals={"candidates": 1, "seeds": 2})
    printed = cli("sweep", space, "--data", data, "--out", tmp_path / "out", "--dry-run", "--subsets", "over").stdout
    assert all(
        part in printed for part in ("1 3 6", "1 reference", "6 finals", "of worker time", "0.0003 to 0.003, log")
    )
    assert not (tmp_path / "out").exists()


def test_the_python_interface_runs_opens_and_uses_a_sweep(data, tmp_path):
    script = """
import json, sys, numpy, tuner
seen = []
sweep = tuner.run_sweep(*sys.argv[1:], subsets=["under"], trials=2, workers=1, on_status=seen.append)
tuner.open_sweep(sys.argv[3]).resume(trials=3, workers=1)
champion = sweep.champions()["under"]
again = tuner.train(champion.recipe, sys.argv[2], "under", sys.argv[3] + "-model")
image = tuner.load_model(again.model)(numpy.full((9, 7, 3), 60, numpy.uint8))
same = again.card.validation_ssim == champion.card.validation_ssim
print(json.dumps([seen[0].state, sweep.status().state, len(sweep.trials()), same, image.shape, sweep.report().name]))
"""
    result = run(
        "-c",
        script,
        write_space(tmp_path / "s.yaml", {"phase1.epochs": 2, "phase2.epochs": 0}, search={"loss.beta": [1, 2, 3]}),
        data,
        tmp_path / "out",
        python=True,
    )
    assert json.loads(result.stdout) == ["running", "finished", 4, True, [9, 7, 3], "report.html"]
