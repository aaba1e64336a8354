"""As much of the GPU's path as a CPU can check. The meta device has no values, so reading one fails there."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.support import tiny_recipe
from tests.training.plain import OPTIMISERS, AsAGpu, adversarial_recipe, distance
from tuner.model import torch_internals
from tuner.model.fast.swap import Operators, accelerated
from tuner.model.losses import TERMS
from tuner.model.networks import initial_generator
from tuner.training import engine as engines
from tuner.training.engine import Engine
from tuner.training.first_weights import initial_weights
from tuner.training.step import Terms, paired_loss

EVERY_TERM = Terms(("alpha", "colour"), adversarial=True)


class Recording(TorchDispatchMode):
    """What a graph would hold: each operator, with those of its arguments that are not tensors."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        leaves = tree_leaves((args, kwargs))
        assert all(leaf.is_meta for leaf in leaves if torch.is_tensor(leaf)), f"{func} takes a tensor from the host"
        self.calls.append((func, [leaf for leaf in leaves if not torch.is_tensor(leaf)]))
        return func(*args, **kwargs or {})


@pytest.fixture
def cuda(monkeypatch):
    """Stands in for streams and graphs. A test says what a capture does."""
    fakes = SimpleNamespace(graph=mock.MagicMock(), stream=lambda _: contextlib.nullcontext())
    for name in ("graph_pool_handle", "Stream", "CUDAGraph", "current_stream", "graph", "stream"):
        monkeypatch.setattr(torch.cuda, name, getattr(fakes, name, mock.Mock()))
    monkeypatch.delenv("TUNER_COMPILE", raising=False)
    return fakes


def started(engine, recipe):
    engine.start_phase(recipe, initial_weights(recipe))
    engine.start_discriminator(recipe.seed)
    engine.start_epoch(recipe.loss)
    return engine


def pairs(count=2):
    return torch.randint(255, (count, 2, 32, 32, 3), generator=torch.Generator().manual_seed(0)).byte()


@pytest.mark.parametrize(("model", "optimiser"), [("compact", "adam"), ("compact", "muon"), ("lmspec", "muon")])
def test_a_captured_step_reads_no_value_and_holds_no_setting(model, optimiser, cuda, monkeypatch):
    recipe = adversarial_recipe(model, optimiser).changed({"optimiser.weight_decay": 0.1, "optimiser.clip": 1})
    other = recipe.changed({"optimiser.weight_decay": 0.3, "optimiser.clip": 2, "loss.beta": 2, "loss.delta": 0.1})
    recordings = []
    # torch has no meta form of this operator. On a GPU it reads its learning rate on the device.
    monkeypatch.setattr(torch_internals, "_fused_adam", lambda weights, *_, lr, **__: torch._foreach_mul_(weights, lr))
    for each, lr in ((recipe, 1e-3), (other, 2e-3)):
        recordings.append(recording := Recording())
        cuda.graph.return_value = recording
        engine = started(Engine(each, AsAGpu(torch.device("meta"), "bfloat16", 1, 2**21), pytest.fail), each)
        engine.train(pairs().to("meta"), EVERY_TERM, lr, lr / 10)
        assert len(engine.graphs) == 1
    assert recordings[0].calls == recordings[1].calls
    operators = [str(func) for func, _ in recordings[0].calls]
    assert sum("_foreach_mul_" in name for name in operators) == 3  # One decay, and each network's Adam.
    assert any("baddbmm" in name for name in operators) == (optimiser == "muon")


def test_each_rule_of_update_has_its_own_graph_and_each_amount_shares_one(cuda):
    recipe = tiny_recipe({"optimiser": OPTIMISERS["muon"]})
    engine, counts = Engine(recipe, AsAGpu(torch.device("cpu"), "float32", 1, 2**21)), []
    for change in ({}, {"clip": 3, "weight_decay": 1}, {"clip": None}, {"weight_decay": 0}, {"name": "adam"}):
        started(engine, recipe.changed({"optimiser": change})).train(pairs(), Terms((), False), 1e-3, 0)
        counts.append(len(engine.graphs))
    assert counts == [1, 1, 2, 3, 4]


@pytest.mark.parametrize("model", ["compact", "lmspec"])
def test_the_compiled_loss_is_one_graph_with_the_gradients_of_the_eager_one(model):
    torch.manual_seed(0)
    recipe = adversarial_recipe(model, "adam")
    generator = accelerated(initial_generator(recipe.model), AsAGpu(torch.device("cpu"), "float32", 1, 2**21))
    weights = {name: torch.ones(()) for name in ("beta", "gamma", *TERMS)}

    def run(function):
        losses, _ = function(generator, pairs(1), weights, TERMS, Operators())
        loss = losses["total"]
        return loss.item(), dict(enumerate(torch.autograd.grad(loss, list(generator.parameters()))))

    loss, gradients = run(torch.compile(paired_loss, backend="aot_eager", dynamic=False, fullgraph=True))
    expected_loss, expected = run(paired_loss)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    assert distance(gradients, expected) < 1e-3 * distance(expected, dict.fromkeys(expected, 0))


def weights_after_three_steps(engine, recipe):
    started(engine, recipe)
    for _ in range(3):
        engine.train(pairs(), EVERY_TERM, 1e-3, 1e-3)
    flats = {part: flat for part, (_, flat) in engine._buffers(averaged=False, adversarial=True).items()}
    return flats, engine.end_epoch(averaged=False)


@pytest.mark.parametrize("broken", ["forward", "backward"])
def test_if_compiling_and_capturing_fail_training_says_so_and_goes_on_unchanged(broken, cuda, monkeypatch):
    def no_compiler(*_):
        raise OSError("no C compiler")

    def compiled(*arguments):
        loss, output = no_compiler() if broken == "forward" else paired_loss(*arguments)
        loss["total"].register_hook(no_compiler)
        return loss, output

    monkeypatch.setattr(torch, "compile", lambda *_, **__: compiled)
    monkeypatch.setattr(engines, "STEPS_BEFORE_COMPILING", 1)
    cuda.graph.side_effect = RuntimeError("operation not permitted when stream is capturing\nSearch for it")
    recipe, notes = adversarial_recipe("compact", "muon"), []
    gpu = AsAGpu(torch.device("cpu"), "float32", 1, 2**21)
    ours, our_loss = weights_after_three_steps(Engine(recipe, gpu, notes.append), recipe)
    eager = Engine(recipe, gpu)
    eager.graphs = None
    expected, expected_loss = weights_after_three_steps(eager, recipe)
    assert notes == [
        "Training without a CUDA graph, which failed: operation not permitted when stream is capturing",
        "Training without torch.compile, which failed: no C compiler",
    ]
    assert (distance(ours, expected), our_loss) == (0, expected_loss)


@pytest.mark.parametrize(("switch", "expected"), [("", [0, 0, 2]), ("1", [2, 2, 2]), ("0", [0, 0, 0])])
def test_a_kind_of_step_is_compiled_once_it_has_run_often(switch, expected, cuda, monkeypatch):
    compiled = mock.Mock(wraps=paired_loss)
    monkeypatch.setattr(torch, "compile", lambda *_, **__: compiled)
    monkeypatch.setattr(engines, "STEPS_BEFORE_COMPILING", 2)
    monkeypatch.setenv("TUNER_COMPILE", switch)
    engine = started(Engine(tiny_recipe(), AsAGpu(torch.device("cpu"), "float32", 1, 2**21)), tiny_recipe())
    for calls in expected:  # One call rehearses, one is captured, and replays make none.
        engine.train(pairs(), Terms((), False), 1e-3, 0)
        assert compiled.call_count == calls
