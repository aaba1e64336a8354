"""Users' own networks, loss terms and starting weights, in one training."""

import gc
import json
import shutil
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tuner
from tests.support import cli, cli_json, frame, save, snapshot, tiny_recipe
from tests.training import awkward
from tests.training.plain import distance
from tuner.config.plugins import Plugins
from tuner.model import losses
from tuner.model.hardware import Hardware
from tuner.model.pixels import to_bytes, to_float
from tuner.training.checkpoint import saved_epochs
from tuner.training.engine import scored_weights
from tuner.training.loop import Trainer, TrainingState
from tuner.training.patches import plan_epoch, plan_turns
from tuner.training.randomness import Purpose, seeded_globally

PLUGIN = Path(awkward.__file__)
AWKWARD = {"model": {"name": "Awkward", "output": 1, "args": {"widths": [4, 6]}}, "loss.extra.smoothness": 0.5}
CPU = replace(Hardware.detect(), device=torch.device("cpu"), piece_pixels=2048)
BRIEF = {"phase1.epochs": 1, "phase2.epochs": 0}


def trainer_of(dataset, hardware=CPU):
    return Trainer(dataset, hardware, plugins=Plugins([PLUGIN]))


def train(tmp_path, data, settings, *more, code=0):
    (tmp_path / "r.yaml").write_text(tiny_recipe(settings).to_yaml())
    return cli(
        "train", tmp_path / "r.yaml", "--data", data, "--subset", "under", "--out", tmp_path / "m", *more, code=code
    )


@pytest.fixture(scope="module")
def own_model(data, tmp_path_factory):
    return tuner.train(
        tiny_recipe(AWKWARD), data, "under", tmp_path_factory.mktemp("own") / "m", plugins=[PLUGIN]
    ).model


def test_an_epoch_takes_the_steps_of_a_plain_pytorch_loop_on_whole_batches(dataset):
    plain = {"optimiser": {"name": "adam", "clip": None, "weight_decay": 0}, "loss.alpha": 0, "loss.colour": 0}
    plain |= {
        "schedule": {"decay": "halving", "warmup": 0},
        "schedule.average": 0,
        "loss.extra": {"mse": 2, "charbonnier": 1},
    }
    recipe, trainer = tiny_recipe(AWKWARD | BRIEF | plain), trainer_of(dataset, replace(CPU, precision="float32"))
    (ours,) = trainer.epochs(recipe, "over", TrainingState(), 1)

    network = awkward.Awkward([4, 6])
    network.load_state_dict(start := trainer.first_weights(recipe))
    adam, terms = torch.optim.Adam(network.parameters(), recipe.phase1.lr), []
    for parameter in network.block.parameters():  # A skipped layer takes a step with a gradient of zero.
        parameter.grad = torch.zeros_like(parameter)
    with seeded_globally(recipe.seed, 1, 0, Purpose.NOISE):
        for batch in trainer.frames.batches(plan_epoch(dataset.store, dataset.rows("over", "train"), recipe, 1, 0), 32):
            image, target = to_float(batch).unbind(1)
            error = (output := network(image)[1]) - target
            values = [error.abs().mean(), losses.ssim_loss(output, target), error.square().mean()]
            values += [(error.square() + 1e-6).sqrt().mean(), awkward.smoothness(output, target)]
            adam.zero_grad(set_to_none=False)
            torch.stack(values).dot(torch.tensor([recipe.loss.beta, 1, 2, 1, 0.5])).backward()
            adam.step()
            terms.append([value.item() for value in values])
    names = ["beta", "gamma", "extra.mse", "extra.charbonnier", "extra.smoothness"]
    assert ours.terms == pytest.approx(dict(zip(names, np.mean(terms, 0))), rel=1e-3)
    theirs = {name: value.float() for name, value in network.state_dict().items() if "stem.bias" not in name}
    assert distance(theirs, scored_weights(ours.state.tensors)) < 0.02 * distance(theirs, start)


def test_batch_norm_sees_the_batch_that_the_recipe_names_with_the_discriminator_too(dataset):
    recipe = tiny_recipe(AWKWARD | {"phase1.batch_size": 14, "phase2.batch_size": 12})
    seen = (trainer := trainer_of(dataset)).engine(recipe).generator.network.batches_seen
    seen.clear()
    list(trainer.epochs(recipe, "over", TrainingState(), recipe.epochs))
    assert seen == [14] * 3 + [12] * 6


def test_pausing_after_every_epoch_changes_no_bit_and_leaves_the_callers_randomness_alone(dataset, tmp_path):
    recipe, state = tiny_recipe(AWKWARD | {"data.quarter_turns": True}), torch.get_rng_state()
    whole = list(saved_epochs(trainer_of(dataset), recipe, "over", after=None, until=6, folder=tmp_path, prefix="a"))
    other, last = trainer_of(dataset), None
    for expected in whole:
        next(other.epochs(recipe.changed({"seed": 5}), "under", TrainingState(), 1))
        (last,) = saved_epochs(other, recipe, "over", after=last, until=expected.epoch, folder=tmp_path, prefix="b")
        assert (last.score, last.loss, last.weights[1:]) == (expected.score, expected.loss, expected.weights[1:])
    assert torch.equal(torch.get_rng_state(), state)


def test_a_warm_trainer_lets_go_of_the_networks_of_other_widths(dataset):
    trainer, networks = Trainer(dataset, CPU), []
    for width in (4, 8, 12, 16, 20):
        recipe = tiny_recipe(BRIEF | {"model.args.width": width})
        next(trainer.epochs(recipe, "over", TrainingState(), 1))
        networks.append(weakref.ref(trainer.engine(recipe).generator))
    gc.collect()
    assert [network() and network().hint.out_channels for network in networks] == [None, None, None, 16, 20]


def test_the_weights_load_into_the_users_own_class_which_gives_what_enhance_does(own_model, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_PRECISION", "float32")
    monkeypatch.setenv("TUNER_PLUGINS", str(PLUGIN))
    network = awkward.Awkward([4, 6]).eval()
    network.load_state_dict(safetensors.torch.load_file(own_model / "model.safetensors"))
    expected = to_bytes(network(to_float(torch.tensor(frame(3)[None])))[1].detach())[0].numpy()
    assert np.abs(tuner.load_model(own_model)(frame(3)).astype(int) - expected).max() <= 1
    cli("enhance", own_model, save(tmp_path / "odd.png", frame(0, 21, 35)), tmp_path / "out.png")


def test_evaluate_gives_the_validation_scores_and_onnx_exports(own_model, data, tmp_path):
    card = json.loads((own_model / "model.json").read_text())
    scores = cli_json("evaluate", own_model, "--data", data, "--split", "validation", "--plugin", PLUGIN, "--json")[
        "under"
    ]
    assert (scores["ssim"], scores["psnr"]) == pytest.approx(
        (card["validation_ssim"], card["validation_psnr"]), rel=1e-3
    )
    cli("onnx", own_model, "-o", tmp_path / "m.onnx", "--plugin", PLUGIN)


def test_a_model_names_the_class_that_it_needs_and_runs_no_code_of_its_own(own_model, data, tmp_path, monkeypatch):
    monkeypatch.chdir(copy := shutil.copytree(own_model, tmp_path / "m"))
    (copy / "awkward.py").write_text("raise SystemExit('ran')")
    assert "needs Awkward, from the plug-in awkward.py" in cli("evaluate", copy, "--data", data, code=2).stderr


NETWORK = "import torch\nfrom os import system\n\nclass Net(torch.nn.Conv2d):\n"
NETWORK += (
    "    def __init__(self):\n        super().__init__(3, 3, 1)\n\n    def forward(self, x):\n        return {}\n"
)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (NETWORK.format("super().forward(x)[:, :1]"), {}, "but returned (2, 1, 32, 32)"),
        (NETWORK.format("x @ self.weight"), {}, "net.py, line 9: return x @ self.weight\n  RuntimeError"),
        (NETWORK.format("x, super().forward(x)"), {}, "Say which is the image with model.output"),
        (NETWORK.format("super().forward(x).unflatten(2, (-1, 16)).flatten(2, 3)"), {}, "set model.multiple"),
        (NETWORK.format("x"), {}, "does not require grad"),
        (NETWORK.format("x"), {"model.name": "Nett"}, "unknown network 'Nett'. Did you mean Net?"),
        (NETWORK.format("x"), {"model.args.depth": 3}, "unexpected keyword argument 'depth'"),
        (NETWORK.format("x"), {"model.name": "system"}, "should be a subclass of nn.Module"),
        (NETWORK.format("x +"), {}, "net.py, line 9: return x +\n  SyntaxError"),
        ("import torch\nimport absent\n", {}, "net.py, line 2: import absent\n  ModuleNotFoundError"),
        ("def term(a, b):\n    return a - b\n", {"model.name": "compact", "loss.extra.term": 1}, "with one number"),
        ("def term(a, b):\n    return b.mean()\n", {"model.name": "compact", "loss.extra.term": 1}, "has no gradient"),
        (NETWORK.format("x").replace("3, 3, 1", "3, 3, 1, dtype=torch.cfloat"), {}, "has complex parameters"),
        ("", {"model.name": "compact", "loss.extra.charbonier": 1}, "Did you mean charbonnier?"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_a_faulty_plug_in_is_refused_with_its_own_line_before_anything_starts(
    source, settings, message, data, tmp_path
):
    (tmp_path / "net.py").write_text(source)
    assert (
        message
        in train(tmp_path, data, {"model.name": "Net"} | settings, "--plugin", tmp_path / "net.py", code=2).stderr
    )
    assert not (tmp_path / "m").exists()


ODD = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("drawn", torch.rand(3, 1, 1), persistent=False)
        self.lazy = nn.LazyConv2d(3, 1)

    def forward(self, x):
        y = self.lazy(x) if self.training else self.lazy(x).view(len(x), -1).view(x.shape)
        return x * (1 + self.drawn) + 0.1 * y

calls = iter(range(10**6))

def sometimes(output, target):
    return output.new_zeros(()) if next(calls) == 4 else (output - target).abs().mean()
"""


def test_lazy_layers_unsaved_buffers_and_a_term_that_is_sometimes_empty_train_and_load(data, tmp_path):
    (plugin := tmp_path / "odd.py").write_text(ODD)
    settings = BRIEF | {"model.name": "Net", "loss.extra.sometimes": 1}
    trained = json.loads(train(tmp_path, data, settings, "--plugin", plugin, "--json").stdout)
    scores = cli_json("evaluate", tmp_path / "m", "--data", data, "--split", "validation", "--plugin", plugin, "--json")
    assert scores["under"]["ssim"] == pytest.approx(trained["validation_ssim"], abs=1e-4)


def test_a_module_of_a_package_is_a_plug_in_and_what_it_imports_is_part_of_it(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (package := tmp_path / "my_lab").mkdir()
    (package / "__init__.py").touch()
    (package / "nets.py").write_text("from .layers import Net\n")
    (package / "layers.py").write_text(NETWORK.format("x + 0.1 * super().forward(x)"))
    train(tmp_path, data, BRIEF | {"model.name": "Net"}, "--plugin", "my_lab.nets")
    (package / "layers.py").write_text(NETWORK.format("x + 0.2 * super().forward(x)"))
    refusal = train(tmp_path, data, BRIEF | {"model.name": "Net"}, "--plugin", "my_lab.nets", code=2).stderr
    assert "differs in the plug-in that defines Net" in refusal


def test_the_objective_picks_the_best_epoch_and_tensorboard_reads_every_epoch(data, tmp_path, monkeypatch):
    scores = iter([{"ssim": 0.9, "psnr": 20.0}, {"ssim": 0.8, "psnr": 30.0}, {"ssim": 0.85, "psnr": 25.0}])
    monkeypatch.setattr("tuner.training.loop.validation_scores", lambda *_: next(scores))
    printed = train(tmp_path, data, {"objective": "psnr", "phase2.epochs": 0}).stdout
    assert "Best validation PSNR 30.000, at epoch 2" in printed
    assert json.loads((tmp_path / "m" / "model.json").read_text())["validation_ssim"] == 0.8
    events = EventAccumulator(str(tmp_path / "m" / "tensorboard")).Reload()
    assert [(event.step, event.value) for event in events.Scalars("validation/psnr")] == [(1, 20), (2, 30), (3, 25)]
    assert {f"loss/{name}" for name in ("total", "alpha", "beta", "gamma", "colour")} < set(events.Tags()["scalars"])


def test_an_epochs_terms_add_up_to_its_loss(dataset):
    recipe = tiny_recipe({"loss.extra.mse": 3})
    *_, last = Trainer(dataset, CPU).epochs(recipe, "over", TrainingState(), recipe.epochs)
    assert sum(weight * last.terms[name] for name, weight in recipe.loss.weights().items()) == pytest.approx(
        last.loss, 1e-4
    )
    assert last.terms["discriminator"] > 0


def test_quarter_turns_transpose_about_half_of_the_pairs_whole(dataset):
    recipe, frames = tiny_recipe({"phase1.patches": 64}), Trainer(dataset, CPU).frames
    plan = plan_epoch(dataset.store, dataset.rows("over", "train"), recipe, 1, 0)
    plain, turns = torch.cat(list(frames.batches(plan, 32))), plan_turns(recipe, 1, 0, plan)
    turned = torch.cat(list(frames.turned(frames.batches(plan, 32), turns)))
    assert 20 < turns.sum() < 44
    for before, after, is_turned in zip(plain, turned, turns.flat, strict=True):
        assert torch.equal(after, before.flip(2).rot90(1, (1, 2)) if is_turned else before)


WRAPPINGS = {
    "plain.pth": lambda weights: weights,
    "basicsr.pth": lambda weights: {"params": weights},
    "parallel.pth": lambda weights: {"epoch": 3, "state_dict": {f"module.{k}": v for k, v in weights.items()}},
}


@pytest.mark.parametrize("name", ["folder", "w.safetensors", *WRAPPINGS])
def test_a_training_starts_from_a_model_or_a_file_of_weights_and_records_its_checksum(name, model, data, tmp_path):
    weights, start = safetensors.torch.load_file(model / "model.safetensors"), tmp_path / name
    if name in WRAPPINGS:
        torch.save(WRAPPINGS[name](weights), start)
    else:
        shutil.copytree(model, start) if name == "folder" else safetensors.torch.save_file(weights, start)
    train(tmp_path, data, BRIEF | {"phase1.lr": 1e-12, "model.start": str(start)})
    assert distance(weights, safetensors.torch.load_file(tmp_path / "m" / "model.safetensors")) < 1e-6
    recorded = tuner.load_recipe(tmp_path / "m" / "recipe.yaml")
    (start / "model.safetensors" if name == "folder" else start).write_bytes(b"other")
    with pytest.raises(tuner.InputError, match="has changed since the recipe recorded it"):
        tuner.train(recorded, data, "under", tmp_path / "again")


def test_a_start_that_holds_code_or_another_network_is_refused(model, data, tmp_path):
    torch.save(awkward.Awkward(), tmp_path / "whole.pth")
    before = snapshot(model)
    assert (
        "holds more than weights" in train(tmp_path, data, {"model.start": str(tmp_path / "whole.pth")}, code=2).stderr
    )
    refusal = train(tmp_path, data, {"model.start": str(model), "model.args.width": 8}, code=2).stderr
    assert "does not fit compact: it has another shape for" in refusal
    assert snapshot(model) == before and not (tmp_path / "m").exists()


def test_frames_that_the_starting_model_saw_still_count_as_seen(model, data, tmp_path):
    old = [int(path.stem) for path in sorted(data.glob("Real-Overexp/train/Normal_frames/*"))]
    for split, seeds in {"train": [50, 51, 52], "validation": [53], "test": [54, 55, old[0]]}.items():
        for seed in seeds:
            save(tmp_path / "new" / split / "Normal" / f"{seed}.png", frame(seed))
            save(tmp_path / "new" / split / "Underexposed" / f"{seed}.png", frame(seed) // 2)
    result = train(tmp_path, tmp_path / "new", BRIEF | {"model.start": str(model)}, "--json")
    assert "Left out 1 pair that the starting model saw" in result.stderr
    assert (
        cli_json("evaluate", tmp_path / "m", "--data", tmp_path / "new", "--json")
        == json.loads(result.stdout)["scores"]
    )
    assert json.loads(result.stdout)["scores"]["under"]["images"] == 2
    assert set((model / "seen.txt").read_text().splitlines()) < set(
        (tmp_path / "m" / "seen.txt").read_text().splitlines()
    )
