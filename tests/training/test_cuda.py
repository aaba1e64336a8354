"""The GPU's path: compiled, captured, in bfloat16, with the pixels on the device. It needs neither Ray nor Optuna."""

import json
import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support import TUNER, frame, run, tiny_recipe
from tests.training import awkward
from tests.training.plain import adversarial_recipe, distance, errors_against_plain_pytorch
from tuner.config.plugins import Plugins
from tuner.inference.evaluation import score_model
from tuner.inference.model import load_model
from tuner.model.hardware import Hardware
from tuner.training.checkpoint import saved_epochs
from tuner.training.engine import scored_weights
from tuner.training.first_weights import initial_weights
from tuner.training.loop import Trainer, TrainingState

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def trainer(dataset):
    return Trainer(dataset, Hardware.detect(), on_note=pytest.fail, plugins=Plugins([awkward.__file__]))


def history(trainer, recipe):
    return [
        value for e in trainer.epochs(recipe, "over", TrainingState(), recipe.epochs) for value in (e.loss, e.score)
    ]


def final_weights(trainer, recipe):
    *_, last = trainer.epochs(recipe, "over", TrainingState(), recipe.epochs)
    return scored_weights(last.state.tensors)


RECIPE = {"phase2.patch": 32, "phase1.lr": 3e-4, "phase2.lr": 1e-4}


def test_the_gpu_in_bfloat16_trains_as_the_cpu_does_in_float32(trainer, dataset):
    cpu = Trainer(dataset, replace(trainer.hardware, device=torch.device("cpu"), precision="float32", threads=2))
    assert history(trainer, tiny_recipe(RECIPE)) == pytest.approx(history(cpu, tiny_recipe(RECIPE)), rel=0.03)


@pytest.mark.parametrize(
    ("model", "optimiser", "compiles"),
    [("compact", "adam", "0"), ("compact", "muon", "1"), ("lmspec", "adam", "0"), ("lmspec", "muon", "0")],
)
def test_captured_steps_move_both_networks_as_plain_pytorch_does(model, optimiser, compiles, dataset, monkeypatch):
    monkeypatch.setenv("TUNER_COMPILE", compiles)
    trainer = Trainer(dataset, replace(Hardware.detect(), precision="float32"), on_note=pytest.fail)
    errors = errors_against_plain_pytorch(trainer, dataset, recipe := adversarial_recipe(model, optimiser))
    assert len(trainer.engine(recipe).graphs) == 2
    # Convolutions round to TF32 here. A frozen network has an error of 1, and one stepped twice about as much.
    assert errors.loss < 0.01 and errors.generator < 0.4 and errors.discriminator < 0.4


def test_a_new_trial_does_not_capture_again_and_still_gets_its_own_settings(trainer, dataset):
    history(trainer, tiny_recipe(RECIPE))
    changes = {"loss.gamma": 3, "phase1.lr": 1e-3, "seed": 4, "optimiser.weight_decay": 30, "optimiser.clip": 1e-3}
    recipe, graphs = tiny_recipe(RECIPE | changes), len(trainer.engine(tiny_recipe()).graphs)
    warm, fresh = (final_weights(each, recipe) for each in (trainer, Trainer(dataset, trainer.hardware)))
    assert len(trainer.engine(recipe).graphs) == graphs
    assert distance(warm, fresh) < 0.3 * distance(fresh, initial_weights(recipe))


def test_a_step_that_cannot_be_captured_trains_without_a_graph(data, tmp_path):
    # In a process of its own, since it leaves CUDA as a failed capture does.
    script = (
        "import sys; from tuner.cli import main; from tuner.training.learner import Learner; update = Learner.update\n"
        "Learner.update = lambda self: (self.lr.item(), update(self)); main(sys.argv[1:])"
    )
    (tmp_path / "r.yaml").write_text(tiny_recipe(RECIPE).to_yaml())
    train = ["train", tmp_path / "r.yaml", "--data", data, "--subset", "over", "--json", "--out"]
    without = run("-c", script, *train, tmp_path / "without", python=True)
    assert "Training without a CUDA graph" in without.stderr
    scores = [json.loads(result.stdout)["validation_ssim"] for result in (without, run(*train, tmp_path / "with"))]
    assert scores[0] == pytest.approx(scores[1], abs=0.003)


AWKWARD = {"model": {"name": "Awkward", "output": 1}, "loss.extra.smoothness": 0.5, "data.quarter_turns": True}


@pytest.mark.parametrize("settings", [{}, AWKWARD], ids=["compact", "plug-in"])
def test_a_paused_training_goes_on_from_its_checkpoint(settings, trainer, tmp_path):
    recipe, last, paused = tiny_recipe(RECIPE | settings), None, []
    for until in range(1, recipe.epochs + 1):
        next(trainer.epochs(recipe.changed({"seed": 9}), "under", TrainingState(), 1))
        (last,) = saved_epochs(trainer, recipe, "over", after=last, until=until, folder=tmp_path, prefix="p")
        paused += [last.loss, last.score]
    assert paused == pytest.approx(history(trainer, recipe), rel=0.01)


def test_the_gpu_corrects_and_scores_frames_as_the_cpu_does(model, dataset):
    gpu = load_model(model)
    cpu = load_model(model, replace(gpu.hardware, device=torch.device("cpu"), precision="float32", threads=2))
    frames = [frame(seed, *size) for size in ((48, 64), (301, 203), (1080, 1920)) for seed in range(5)]
    for corrected, original in zip(list(gpu.correct_all(frames)), frames, strict=True):
        assert np.abs(corrected.astype(int) - cpu(original)).mean() < 0.5
    ours, theirs = (score_model(each, dataset, "over", "test")["over"] for each in (gpu, cpu))
    for measure, values in theirs.items():
        tolerance = 1e-5 if measure.startswith("input.") else 0.03
        assert ours[measure] == pytest.approx(values, rel=tolerance, abs=tolerance), measure


def test_a_real_shortage_of_memory_makes_the_pieces_smaller(dataset):
    phases = {f"phase{n}.{key}": v for n in (1, 2) for key, v in {"patch": 512, "batch_size": 16, "epochs": 1}.items()}
    recipe = tiny_recipe(
        phases | {"model": {"name": "lmspec", "identity_start": False}, "discriminator.start_epoch": 0}
    )
    trainer = Trainer(dataset, Hardware.detect())
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2e9) / torch.cuda.mem_get_info()[1])
    try:
        assert len(history(trainer, recipe)) == 4
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert trainer.engine(recipe).hardware.piece_pixels < trainer.hardware.piece_pixels


def test_a_node_without_a_c_compiler_still_trains(data, tmp_path):
    (tmp_path / "r.yaml").write_text(tiny_recipe(RECIPE).to_yaml())
    bare = {"CC": "/no/compiler", "TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "TRITON_CACHE_DIR": str(tmp_path)}
    train = ["train", tmp_path / "r.yaml", "--data", data, "--subset", "over", "--out", tmp_path / "m"]
    result = subprocess.run(
        [*TUNER, *train], capture_output=True, text=True, env=os.environ | bare | {"TUNER_COMPILE": "1"}
    )
    assert result.returncode == 0, result.stderr
    assert "Training without torch.compile" in result.stderr
