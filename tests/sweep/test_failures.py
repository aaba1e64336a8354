"""Failures that pass, and surroundings that are awkward."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import torch

from tests.support import cli, cli_json, outcome, run, without_ray, write_space
from tuner.inference import evaluation
from tuner.search.jobs import Score
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import read_state
from tuner.workers.worker import Worker

BRIEF = {"phase1.epochs": 2, "phase2.epochs": 0}


def failing(is_struck, times):
    """A worker on which some tasks raise an error, so many times in all."""
    left = iter(range(times))

    class Failing(Worker):
        def strike(self, task):
            if is_struck(task) and next(left, None) is not None:
                raise RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED")

        def _train(self, task, job):
            self.strike(task)
            yield from super()._train(task, job)

        def _score(self, task, job):
            self.strike(task)
            yield from super()._score(task, job)

    return Failing


def is_a_challengers_rerun(task):
    return task.recipe.seed == 2 and task.recipe.phase1.lr != 1.5e-3


def is_scoring(task):
    return isinstance(task.job, Score)


@pytest.fixture
def again(small, shared, data, tmp_path):
    """The arguments that run the small sweep once more."""
    return ["sweep", shared / "small.yaml", "--data", data, "--subsets", "over,under", "--out", tmp_path / "again"]


@pytest.mark.parametrize("is_struck", [is_a_challengers_rerun, is_scoring])
def test_a_passing_error_in_the_finals_changes_nothing(is_struck, small, again):
    with without_ray(failing(is_struck, 2)):
        cli(*again)
    assert (again[-1] / "journal.log").read_text().count('"Retried"') == 2
    assert outcome(again[-1]) == outcome(small)


@pytest.mark.parametrize("is_struck", [is_a_challengers_rerun, is_scoring])
def test_a_lasting_error_leaves_the_finals_undecided_until_resume(is_struck, small, again):
    with without_ray(failing(is_struck, 1000)):
        message = cli(*again, code=1).stderr
    assert "cuDNN" in message and "tuner resume" in message
    assert not any(champion["verdict"] for champion in cli_json("best", again[-1], "--json").values())
    assert "Next: tuner resume" in cli("status", again[-1]).stdout
    with without_ray():
        cli("resume", again[-1])
    assert outcome(again[-1]) == outcome(small)


def test_running_out_of_memory_in_scoring_does_not_stop_the_sweep(small, again, monkeypatch):
    score, tries = evaluation.score_model, []

    def short_of_memory(model, *rest, **options):
        tries.append(model)
        if len(tries) % 2:
            raise torch.OutOfMemoryError
        return score(model, *rest, **options)

    monkeypatch.setattr(evaluation, "score_model", short_of_memory)
    with without_ray():
        cli(*again)
    assert outcome(again[-1]) == outcome(small) and "Retried" not in (again[-1] / "journal.log").read_text()


def test_a_finite_space_that_is_used_up_suggests_no_more_trials(data, tmp_path):
    space = write_space(tmp_path / "s.yaml", BRIEF, search={"loss.beta": [1, 2]}, trials=2)
    with without_ray():
        printed = cli("sweep", space, "--data", data, "--subsets", "over", "--out", tmp_path / "out").stdout
    assert "every point has been tried" in printed and "tuner resume" not in printed


def test_a_budget_that_buys_no_search_is_not_called_finished(data, tmp_path):
    recipe, search = {"phase1.epochs": 5000, "phase2.epochs": 0}, {"loss.beta": [1, 2]}
    space = write_space(tmp_path / "s.yaml", recipe | {"early_stopping.patience": 5000}, search=search)
    with without_ray():
        result = cli("sweep", space, "--data", data, "--subsets", "over", "--out", tmp_path / "out", "--budget", "3s")
    assert "leaves no room" in result.stderr and "leaves no room" in result.stdout
    assert "Finished" not in result.stdout and "--budget" in result.stdout.splitlines()[-1]


def test_each_score_in_a_table_of_fixed_recipes_is_what_its_label_says(data, tmp_path):
    recipes = {"slow": {"phase1.lr": 1e-5}, "fast": {"phase1.lr": 5e-3}, "slower": {"phase1.lr": 1e-6}}
    space = write_space(tmp_path / "s.yaml", BRIEF, recipes=recipes, finals={"candidates": 1})
    with without_ray():
        printed = cli("sweep", space, "--data", data, "--subsets", "over", "--out", tmp_path / "out").stdout
    trials = read_state(SweepFolder.open(tmp_path / "out")).studies["over"].trials
    for name, role, label in (("slow", "final", 1), ("fast", "final", 1), ("slower", "fixed", 0)):
        runs = [trial for trial in trials if (trial.birth.name, trial.birth.role) == (name, role)]
        ssim = torch.tensor([trial.test.scores["over"]["ssim"] for trial in runs]).double().mean()
        row = next(line for line in printed.splitlines() if line.startswith(f"{name}, "))
        assert row.endswith(f"{ssim:.4f}" + " (mean of 2 seeds)" * label)


def test_a_sweep_runs_beside_scripts_named_like_modules_on_files_with_latin_1_names(data, tmp_path):
    for name in ("tuner", "torch", "random", "psutil"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('imported')")
    name = os.fsdecode(b"Pe\xf1a")
    copy = shutil.copytree(data / "Real-Overexp", tmp_path / name)
    for path in list(copy.rglob("*.png")):
        path.rename(path.with_name(name + path.name))
    next(copy.glob("train/Normal_frames/*")).unlink()
    space, out = write_space(tmp_path / "s.yaml", BRIEF, search={"loss.beta": [1]}), f"{name}-sweep"
    options = {"cwd": tmp_path, "python": True, "errors": "surrogateescape"}
    printed = run(Path(sys.executable).with_name("tuner"), "sweep", space, "--data", name, "--out", out, **options)
    assert f"{out}/report.html" in printed.stdout
    assert "Worst, over" in (tmp_path / out / "report.html").read_text()
    cli("resume", tmp_path / out)


def test_a_worker_that_cannot_start_says_why(data, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\nif 'default_worker' in ' '.join(sys.orig_argv[:2]):\n    sys.modules['optuna'] = None\n"
    )
    space = write_space(tmp_path / "s.yaml", BRIEF, search={"loss.beta": [1]})
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = run("sweep", space, "--data", data, "--out", tmp_path / "out", "--workers", 1, env=environment, code=1)
    assert "while starting" in result.stderr and "optuna" in result.stderr
