import math
import threading
from dataclasses import replace

import pytest
import torch

from tests.support import tiny_recipe
from tests.training.plain import OPTIMISERS, adversarial_recipe, distance, errors_against_plain_pytorch
from tuner.config.space_file import SEARCHABLE
from tuner.config.timeline import first_effect, stage_starts
from tuner.model.hardware import Hardware
from tuner.system.errors import DivergedError, RunError
from tuner.training import loop
from tuner.training.backward import SharedBackward
from tuner.training.checkpoint import saved_epochs
from tuner.training.engine import scored_weights
from tuner.training.loop import Trainer, TrainingState
from tuner.training.step import Step

CPU = replace(Hardware.detect(), device=torch.device("cpu"), piece_pixels=2**16)
EXACT = replace(CPU, precision="float32")
PAPER = {"model.name": "lmspec", "model.identity_start": False, "schedule.average": 0, "schedule.decay": "halving"}


@pytest.fixture(scope="module")
def trainer(dataset):
    return Trainer(dataset, CPU)


def epochs(trainer, recipe):
    return list(trainer.epochs(recipe, "over", TrainingState(), recipe.epochs))


def same(ours, theirs):
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


BASE = {"schedule.decay": "halving", "model.identity_start": False}
OTHER = {
    "model.name": "lmspec",
    "model.identity_start": True,
    "optimiser.name": "adam",
    "schedule.decay": "cosine",
    "schedule.warmup": 0.5,
    "data.identity_share": 0.6,
    "data.quarter_turns": True,
    "discriminator.start_epoch": 2,
    **{f"phase{n}.{key}": v for n in (1, 2) for key, v in {"patch": 48, "patches": 9, "halve_every": 1}.items()},
}


@pytest.fixture(scope="module")
def unchanged(trainer):
    return epochs(trainer, tiny_recipe(BASE))


@pytest.mark.parametrize("setting", SEARCHABLE)
def test_every_searchable_setting_changes_the_weights_and_none_does_so_early(setting, trainer, unchanged):
    base = tiny_recipe(BASE)
    value = base.settings()[setting]
    changed = base.changed({setting: OTHER.get(setting) or (value * 2 if isinstance(value, int) else value / 10)})
    start = stage_starts(base)[first_effect(setting)]
    trained = trainer.epochs(changed, "over", TrainingState(), start + 1 + setting.endswith("halve_every"))
    equal = [same(scored_weights(a.state.tensors), scored_weights(b.state.tensors)) for a, b in zip(trained, unchanged)]
    assert all(equal[:start])
    assert not equal[-1]


@pytest.mark.parametrize(
    "settings",
    [
        {"optimiser": OPTIMISERS["adam"]},
        {"optimiser": OPTIMISERS["muon"], "phase1.patches": 9},
        PAPER | {"optimiser": OPTIMISERS["muon"], "phase1.epochs": 1, "phase2.epochs": 2, "phase2.batch_size": 14},
    ],
    ids=["compact-adam", "compact-muon", "lmspec-muon"],
)
def test_pausing_after_every_epoch_changes_no_bit(settings, dataset, trainer, tmp_path):
    recipe = tiny_recipe(settings)
    whole = list(saved_epochs(trainer, recipe, "over", after=None, until=recipe.epochs, folder=tmp_path, prefix="a"))
    other, last = Trainer(dataset, replace(CPU, threads=1 if CPU.threads > 1 else 2)), None
    for expected in whole:
        between = recipe.changed({"seed": 5, "optimiser": list(OPTIMISERS.values())[expected.epoch % 2]})
        next(other.epochs(between, "under", TrainingState(), 1))
        (last,) = saved_epochs(other, recipe, "over", after=last, until=expected.epoch, folder=tmp_path, prefix="b")
        assert (last.score, last.loss) == (expected.score, expected.loss)
        for name in filter(None, (last.weights, last.checkpoint)):
            assert (tmp_path / name).read_bytes() == (tmp_path / f"a{name[1:]}").read_bytes()


@pytest.mark.parametrize(("model", "optimiser"), [("lmspec", "adam"), ("compact", "muon")])
def test_the_fast_path_takes_the_steps_of_plain_pytorch(model, optimiser, dataset):
    trainer = Trainer(dataset, replace(EXACT, piece_pixels=3200))
    errors = errors_against_plain_pytorch(trainer, dataset, adversarial_recipe(model, optimiser))
    assert errors.loss < 1e-4 and errors.generator < 0.02 and errors.discriminator < 0.05


@pytest.mark.parametrize("network", ["generator", "discriminator"])
def test_the_comparison_with_plain_pytorch_notices_a_frozen_network(network, dataset):
    trainer, recipe = Trainer(dataset, EXACT), adversarial_recipe("compact", "muon")
    getattr(trainer.engine(recipe), f"_{network}_learner").update = lambda: None
    assert getattr(errors_against_plain_pytorch(trainer, dataset, recipe), network) == pytest.approx(1)


def test_spare_threads_compute_weight_gradients_of_a_batch_that_is_one_piece(dataset, monkeypatch):
    computed_on, defer = set(), SharedBackward.defer

    def watched(shared, parameters, compute):
        defer(shared, parameters, lambda: (computed_on.add(threading.current_thread().name), compute())[1])

    monkeypatch.setattr(SharedBackward, "defer", watched)
    alone = epochs(Trainer(dataset, replace(CPU, threads=1)), tiny_recipe())
    assert not computed_on
    helped = epochs(Trainer(dataset, replace(CPU, threads=3)), tiny_recipe())
    assert any(name.startswith("piece") for name in computed_on)
    assert same(helped[-1].state.tensors, alone[-1].state.tensors)


def test_a_batch_that_does_not_fit_is_trained_in_smaller_pieces_to_the_same_effect(dataset, monkeypatch):
    recipe = tiny_recipe({"phase1.batch_size": 14, "phase2.batch_size": 14})
    expected = epochs(Trainer(dataset, EXACT), recipe)
    add = Step._accumulate

    def short_of_memory(most):
        def accumulate(step, results):
            add(step, results)
            if step.hardware.piece_pixels > most:
                raise torch.OutOfMemoryError

        monkeypatch.setattr(Step, "_accumulate", accumulate)
        return Trainer(dataset, EXACT)

    trainer = short_of_memory(2048)
    assert [e.loss for e in epochs(trainer, recipe)] == pytest.approx([e.loss for e in expected], rel=1e-3)
    assert trainer.engine(recipe).hardware.describe()["piece_pixels"] == 2048
    with pytest.raises(RunError, match="Out of memory, even for one 32-pixel patch"):
        epochs(short_of_memory(0), recipe)


def test_running_out_of_memory_slows_only_the_shape_that_did_not_fit(dataset, monkeypatch):
    step, pieces = Step.__call__, {}

    def short_of_memory(self, batch, terms):
        pieces[len(batch)] = self.hardware.piece_pixels
        if len(batch) == 14 and self.hardware.piece_pixels > 4096:
            raise torch.OutOfMemoryError
        step(self, batch, terms)

    monkeypatch.setattr(Step, "__call__", short_of_memory)
    trainer = Trainer(dataset, EXACT)
    for batch_size in (14, 4):
        epochs(trainer, tiny_recipe({"phase1.batch_size": batch_size, "phase2.epochs": 0}))
    assert pieces == {14: 4096, 4: EXACT.piece_pixels}


def test_a_loss_that_is_not_a_number_ends_the_training(trainer):
    with pytest.raises(DivergedError, match="became nan in epoch 1"):
        epochs(trainer, tiny_recipe({"phase1.lr": 1e30}))
    assert math.isfinite(epochs(trainer, tiny_recipe())[-1].score)


def test_after_a_plateau_phase_2_starts_from_the_peak_and_the_peak_is_kept(trainer, monkeypatch):
    scores = iter([0.5, 0.9, 0.6, 0.6, 0.7, 0.7, 0.7])
    monkeypatch.setattr(loop, "validation_scores", lambda *_: {"ssim": next(scores)})
    settings = {
        "phase1.epochs": 10,
        "phase2.epochs": 9,
        "phase2.lr": 1e-30,
        "early_stopping.patience": 2,
        "schedule.average": 0,
    }
    trained = epochs(trainer, tiny_recipe(settings))
    assert [epoch.epoch for epoch in trained] == [1, 2, 3, 4, 11, 12, 13]
    peak, end = scored_weights(trained[1].state.tensors), trained[-1].state
    assert (end.progress.best_score, end.progress.best_epoch) == (0.9, 2)
    assert same(end.best_weights, peak)
    assert distance(scored_weights(end.tensors), peak) < 1e-9 < distance(scored_weights(trained[3].state.tensors), peak)


def test_a_new_trial_owes_nothing_to_the_optimiser_of_the_one_before(dataset, trainer):
    recipes = [tiny_recipe({"optimiser": settings}) for settings in OPTIMISERS.values()]
    for recipe in recipes * 2:
        ours, alone = (epochs(each, recipe)[-1].state.tensors for each in (trainer, Trainer(dataset, CPU)))
        assert same(ours, alone)
