"""The GPU's path: compiled, captured, in bfloat16, with the pixels on the device. It needs neither Ray nor Optuna."""

import os
import subprocess
from dataclasses import replace

import pytest
import torch

from tests.support import TUNER, tiny_recipe
from tuner.model.hardware import Hardware
from tuner.training.checkpoint import saved_epochs
from tuner.training.loop import State, Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def trainer(dataset):
    return Trainer(dataset, Hardware.detect())


def history(trainer, recipe):
    return [value for e in trainer.epochs(recipe, "over", State(), recipe.epochs) for value in (e.loss, e.score)]


RECIPE = {"phase2.patch": 32, "phase1.lr": 3e-4, "phase2.lr": 1e-4}


def test_the_gpu_trains_as_the_cpu_does_in_float32(trainer, dataset):
    cpu = Trainer(dataset, replace(trainer.hardware, device=torch.device("cpu"), precision="float32", threads=2))
    assert history(trainer, tiny_recipe(RECIPE)) == pytest.approx(history(cpu, tiny_recipe(RECIPE)), rel=0.03)


def test_a_new_trial_neither_compiles_nor_captures_again_and_still_gets_its_own_settings(trainer):
    first = history(trainer, tiny_recipe(RECIPE))
    with torch.compiler.set_stance("fail_on_recompile"):
        other = history(trainer, tiny_recipe(RECIPE | {"loss.gamma": 3, "phase1.lr": 1e-3, "seed": 4}))
    assert len(trainer.engine(tiny_recipe()).graphs) == 2
    assert other[0] > 1.5 * first[0]


def test_a_paused_training_goes_on_from_its_checkpoint(trainer, tmp_path):
    recipe, last, paused = tiny_recipe(RECIPE), None, []
    for until in range(1, recipe.epochs + 1):
        next(trainer.epochs(recipe.changed({"seed": 9}), "under", State(), 1))
        (last,) = saved_epochs(trainer, recipe, "over", after=last, until=until, folder=tmp_path, prefix="p")
        paused += [last.loss, last.score]
    assert paused == pytest.approx(history(trainer, recipe), rel=0.01)


def test_f9_a_real_shortage_of_memory_makes_the_pieces_smaller(dataset, monkeypatch):
    monkeypatch.setenv("TUNER_COMPILE", "0")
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
    result = subprocess.run([*TUNER, *train], capture_output=True, text=True, env=os.environ | bare)
    assert result.returncode == 0, result.stderr
    assert "Training without torch.compile" in result.stderr
