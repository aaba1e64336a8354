import copy
import math
from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from tests.support import tiny_recipe, torch_forms
from tuner.config.space_file import SEARCHABLE
from tuner.config.timeline import first_effect, stage_starts
from tuner.errors import DivergedError, RunError
from tuner.model import losses
from tuner.model.discriminator import Discriminator
from tuner.model.hardware import Hardware
from tuner.model.networks import build_generator
from tuner.model.pixels import to_float
from tuner.training import loop
from tuner.training.checkpoint import saved_epochs
from tuner.training.engine import Engine, scored_weights
from tuner.training.loop import State, Trainer
from tuner.training.patches import plan_epoch
from tuner.training.step import Step, Terms, paired_loss

CPU = replace(Hardware.detect(), device=torch.device("cpu"), piece_pixels=2**16)
EXACT = replace(CPU, precision="float32")
PAPER = {"model.name": "lmspec", "model.identity_start": False, "schedule.average": 0, "schedule.decay": "halving"}


@pytest.fixture(scope="module")
def trainer(dataset):
    return Trainer(dataset, CPU)


def epochs(trainer, recipe):
    return list(trainer.epochs(recipe, "over", State(), recipe.epochs))


def same(ours, theirs):
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)


def distance(ours, theirs):
    return sum((ours[name] - theirs[name]).square().sum() for name in ours).sqrt().item()


BASE = {"schedule.decay": "halving", "model.identity_start": False}
OTHER = {
    "model.name": "lmspec",
    "model.identity_start": True,
    "schedule.decay": "cosine",
    "schedule.warmup": 0.5,
    "data.identity_share": 0.6,
    "discriminator.start_epoch": 2,
    **{f"phase{n}.{key}": v for n in (1, 2) for key, v in {"patch": 48, "halve_every": 1}.items()},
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
    trained = trainer.epochs(changed, "over", State(), start + 1 + setting.endswith("halve_every"))
    equal = [same(scored_weights(a.state.tensors), scored_weights(b.state.tensors)) for a, b in zip(trained, unchanged)]
    assert all(equal[:start])
    assert not equal[-1]


@pytest.mark.parametrize(
    "settings",
    [{}, PAPER | {"phase1.epochs": 1, "phase2.epochs": 2, "phase2.batch_size": 14}],
    ids=["compact", "lmspec"],
)
def test_pausing_after_every_epoch_changes_no_bit(settings, dataset, trainer, tmp_path):
    recipe = tiny_recipe(settings)
    whole = list(saved_epochs(trainer, recipe, "over", after=None, until=recipe.epochs, folder=tmp_path, prefix="a"))
    other, last = Trainer(dataset, replace(CPU, threads=1 if CPU.threads > 1 else 2)), None
    for expected in whole:
        next(other.epochs(recipe.changed({"seed": 5}), "under", State(), 1))  # The worker does other jobs in between.
        (last,) = saved_epochs(other, recipe, "over", after=last, until=expected.epoch, folder=tmp_path, prefix="b")
        assert (last.score, last.loss) == (expected.score, expected.loss)
        for name in filter(None, (last.weights, last.checkpoint)):
            assert (tmp_path / name).read_bytes() == (tmp_path / f"a{name[1:]}").read_bytes()


def test_the_fast_path_takes_the_steps_of_plain_pytorch(dataset):
    settings = {
        "phase1.epochs": 1,
        "phase2.epochs": 1,
        "discriminator.start_epoch": 0,
        "loss.delta": 0.5,
        "phase2.batch_size": 7,
    }
    recipe = tiny_recipe(PAPER | settings | {"schedule.warmup": 0, "loss.colour": 0})
    trainer = Trainer(dataset, replace(EXACT, piece_pixels=3200))
    before, after = epochs(trainer, recipe)
    trainer.engine(recipe).start_discriminator(recipe.seed)
    initial = trainer.engine(recipe).snapshot(averaged=False, adversarial=True)

    generator, judge = build_generator(recipe.model), Discriminator()
    generator.load_state_dict(scored_weights(before.state.tensors))
    judge.load_state_dict({name: initial[f"discriminator/{name}"] for name in judge.state_dict()})
    adams = (
        torch.optim.Adam(generator.parameters(), recipe.phase2.lr),
        torch.optim.Adam(judge.parameters(), recipe.discriminator.lr),
    )
    seen = []
    for batch in trainer.frames.batches(plan_epoch(dataset.store, dataset.rows("over", "train"), recipe, 2, 0), 40):
        image, target = to_float(batch).unbind(1)
        output, levels = generator.with_levels(image)
        loss = (
            recipe.loss.alpha * losses.pyramid_loss(levels, target) + recipe.loss.beta * (output - target).abs().mean()
        )
        loss += (
            recipe.loss.gamma * losses.ssim_loss(output, target)
            - 0.5 * functional.logsigmoid(copy.deepcopy(judge)(output)).mean()
        )
        real, generated = judge(target), judge(output.detach())
        entropy = functional.binary_cross_entropy_with_logits
        (loss + entropy(real, torch.ones(7)) + entropy(generated, torch.zeros(7))).backward()
        for adam in adams:
            adam.step()
            adam.zero_grad()
        seen.append(loss.item())

    assert after.loss == pytest.approx(sum(seen) / len(seen), rel=1e-4)
    ours, judges = scored_weights(after.state.tensors), {f"discriminator/{k}": v for k, v in judge.state_dict().items()}
    assert distance(ours, generator.state_dict()) < 0.02 * distance(ours, scored_weights(before.state.tensors))
    assert distance(judges, after.state.tensors) < 0.05 * distance(judges, initial)


def test_f9_a_batch_that_does_not_fit_is_trained_in_smaller_pieces_to_the_same_effect(dataset, monkeypatch):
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

    trainer = short_of_memory(1024)
    assert [e.loss for e in epochs(trainer, recipe)] == pytest.approx([e.loss for e in expected], rel=1e-3)
    assert trainer.engine(recipe).hardware.describe()["piece_pixels"] == 1024
    with pytest.raises(RunError, match="Out of memory, even for one 32-pixel patch"):
        epochs(short_of_memory(0), recipe)


def test_f7_a_loss_that_is_not_a_number_ends_the_training(trainer):
    with pytest.raises(DivergedError, match="became nan in epoch 1"):
        epochs(trainer, tiny_recipe({"phase1.lr": 1e30}))
    assert math.isfinite(epochs(trainer, tiny_recipe())[-1].score)


def test_f8_after_a_plateau_phase_2_starts_from_the_peak_and_the_peak_is_kept(trainer, monkeypatch):
    scores = iter([0.5, 0.9, 0.6, 0.6, 0.7, 0.7, 0.7])
    monkeypatch.setattr(loop, "validation_ssim", lambda *_: next(scores))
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


@pytest.mark.parametrize("settings", [{}, PAPER], ids=["compact", "lmspec"])
def test_the_loss_can_be_compiled_as_one_graph_as_it_is_on_a_gpu(settings):
    generator, pairs = build_generator(tiny_recipe(settings).model), torch.randint(255, (1, 2, 32, 32, 3)).byte()
    arguments = generator, pairs, torch.ones(5), Terms(pyramid=True, colour=True, adversarial=False)
    compiled = torch.compile(paired_loss, backend="eager", dynamic=False, fullgraph=True)
    with torch_forms():
        as_on_a_gpu = compiled(*arguments)[0].item()
    assert as_on_a_gpu == pytest.approx(paired_loss(*arguments)[0].item(), rel=1e-5)


def test_a_training_goes_on_uncompiled_if_compiling_fails():
    def no_compiler(graph, inputs):
        raise RuntimeError("no C compiler")

    engine = Engine(tiny_recipe().model, CPU)
    engine._step.paired_loss = torch.compile(paired_loss, backend=no_compiler, fullgraph=True)
    with torch_forms(), pytest.warns(UserWarning, match="without torch.compile.*no_compiler"):
        engine.rehearse(Terms(False, False, False), torch.randint(255, (1, 2, 32, 32, 3)).byte())
    assert engine._step.paired_loss is paired_loss
