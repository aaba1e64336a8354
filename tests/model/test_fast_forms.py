"""Each fast form against the plain one that it stands in for."""

import copy
import errno
import math
import os
from unittest import mock

import numba
import pytest
import torch

from tests.training.plain import AsAGpu
from tuner.config.recipe import Network
from tuner.model.discriminator import Discriminator
from tuner.model.fast import swap
from tuner.model.fast.numba_internals import kernel
from tuner.model.hardware import Hardware
from tuner.model.networks import initial_generator
from tuner.system.errors import RunError
from tuner.system.internals import replace_private

SIZES = [(1, 3, 3), (2, 17, 40), (3, 64, 33)]
FAST = swap.CPU_OPERATORS


def both(function):
    results = []
    for operators in (FAST, swap.Operators()):
        torch.manual_seed(0)
        results.append(function(operators))
    return results


def plain_and_fast(name, kind=Hardware, precision="float32"):
    torch.manual_seed(0)
    plain = Discriminator() if name == "discriminator" else initial_generator(Network(name=name))
    return plain, swap.accelerated(copy.deepcopy(plain), kind(torch.device("cpu"), precision, 1, 2**17))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_floats_become_exactly_the_same_bytes(size):
    assert torch.equal(*both(lambda form: form.to_bytes(torch.randint(-99, 700, (size[0], 3, *size[1:])) / 510)))


def test_values_far_out_of_range_become_black_or_white():
    assert FAST.to_bytes(torch.tensor([-math.inf, 1e30, math.inf]).view(3, 1, 1)).tolist() == [[[0, 255, 255]]]


@pytest.mark.parametrize("weights", [(1, 0), (0, 1), (0.3, 2)], ids=str)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_the_fidelity_loss_has_the_value_and_gradient_of_its_two_terms(size, weights):
    beta, gamma = torch.tensor(weights, dtype=torch.float32)

    def loss(form):
        target = torch.rand(size[0], 3, *size[1:])
        output = (target + 0.1 * torch.randn_like(target) * (target > 0.2)).requires_grad_()
        value, *terms = form.fidelity_loss(output, target, beta, gamma if gamma else None)
        return value, terms, torch.autograd.grad(0.5 * value, output)[0] * output.numel()

    torch.testing.assert_close(*both(loss), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_diverged_output_gives_a_loss_that_is_not_finite(bad):
    output = torch.rand(1, 3, 20, 20)
    output[0, 1, 19, 19] = bad
    assert not FAST.fidelity_loss(output, torch.rand_like(output), *torch.ones(2))[0].isfinite()


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_validation_ssim_scores_each_image_alike(size):
    def scores(form):
        target = torch.rand(size[0], 3, *size[1:])
        return form.gaussian_ssim(target + 0.2 * torch.rand(size[0], 1, 1, 1) * torch.randn_like(target), target)

    torch.testing.assert_close(*both(scores))


@pytest.mark.parametrize("kind", [Hardware, AsAGpu])
@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("compact", (2, 64, 128)),
        ("compact", (1, 37, 70)),
        ("compact", (1, 800, 1100)),
        ("lmspec", (2, 37, 70)),
        ("discriminator", (2, 64, 64)),
    ],
    ids=str,
)
def test_a_network_has_the_same_output_and_gradients_with_its_fast_layers(name, size, kind):
    networks, image = plain_and_fast(name, kind), torch.rand(size[0], 3, *size[1:])
    outputs = [network(image) for network in networks]
    torch.testing.assert_close(*outputs)
    gradients = [torch.autograd.grad(y.square().mean(), list(net.parameters())) for y, net in zip(outputs, networks)]
    for plain, fast in zip(*gradients):
        assert (fast - plain).norm() <= 0.01 * plain.norm() + 1e-7


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.01)])
@pytest.mark.parametrize("name", ["compact", "lmspec"])
def test_the_forms_without_gradients_give_the_plain_output(name, precision, tolerance):
    (plain, fast), image = plain_and_fast(name, precision=precision), torch.rand(2, 3, 64, 96)
    with torch.no_grad():
        assert (fast(image) - plain(image)).abs().max() <= tolerance


def test_every_fast_layer_is_in_use():
    for kind, forms in ((Hardware, swap.CPU_LAYERS), (AsAGpu, swap.GPU_LAYERS)):
        used = {type(layer) for name in ("compact", "lmspec") for layer in plain_and_fast(name, kind)[1].modules()}
        assert used >= set(forms.values()) and not used & forms.keys()


@pytest.mark.parametrize("channels", [1, 4])
def test_an_image_that_is_not_rgb_is_refused(channels):
    with pytest.raises(RuntimeError, match="channels"):
        plain_and_fast("compact")[1](torch.rand(1, channels, 64, 64))


def test_a_private_name_that_a_library_has_dropped_is_not_silently_assigned():
    with pytest.raises(RunError, match="numba has no _gone"):
        replace_private(numba, "_gone", None)


def doubled(x):
    return 2 * x


def test_machine_code_is_kept_privately_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path))
    assert kernel(doubled)(4) == 8
    assert (again := kernel(doubled))(5) == 10 and again.stats.cache_hits
    assert [folder.stat().st_mode & 0o777 for folder in tmp_path.iterdir()] == [0o700]
    assert os.environ.get("NUMBA_CACHE_DIR", "") == numba.config.CACHE_DIR


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_written_again(suffix, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path))
    kernel(doubled)(4)
    next(tmp_path.rglob(f"*.{suffix}")).write_bytes(b"")
    assert kernel(doubled)(4) == 8
    assert (again := kernel(doubled))(5) == 10 and again.stats.cache_hits


def test_a_kernel_runs_on_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path))
    with mock.patch("os.replace", side_effect=OSError(errno.ENOSPC, "No space left on device")) as replace:
        assert kernel(doubled)(4) == 8
    assert replace.called


def test_a_kernel_runs_where_there_is_no_cache_to_write(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / "file" / "cache"))
    assert (compiled := kernel(doubled))(4) == 8 and compiled.stats.cache_path is None


def test_no_code_is_loaded_from_another_users_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path))
    kernel(doubled)(4)
    if os.getuid():
        monkeypatch.setattr(os, "getuid", lambda: 12345)
    else:
        os.chown(tmp_path, 12345, -1)
    assert (compiled := kernel(doubled))(4) == 8 and not compiled.stats.cache_hits
