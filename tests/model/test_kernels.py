"""Each CPU kernel against the torch form that a GPU and an exported graph use."""

import errno
import math
import os
from unittest import mock

import numba
import pytest
import torch

from tests.support import torch_forms
from tuner.model import compact, forms, losses, pixels, ssim
from tuner.model.kernels.compiling import kernel

SIZES = [(1, 3, 3), (2, 17, 40), (3, 64, 33)]


def both(function):
    torch.manual_seed(0)
    fused = function()
    with torch_forms():
        assert not forms.on_cpu(torch.ones(1))
        torch.manual_seed(0)
        return fused, function()


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_bytes_and_floats_convert_exactly(size):
    assert torch.equal(*both(lambda: pixels.to_float(torch.randint(256, (*size, 3, 2), dtype=torch.uint8)[..., 0])))
    assert torch.equal(*both(lambda: pixels.to_bytes(torch.randint(-99, 700, (size[0], 3, *size[1:])) / 510)))


def test_values_far_out_of_range_become_black_or_white():
    assert pixels.to_bytes(torch.tensor([-math.inf, 1e30, math.inf]).view(3, 1, 1)).tolist() == [[[0, 255, 255]]]


@pytest.mark.parametrize("weights", [(1, 0), (0, 1), (0.3, 2)], ids=str)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_the_fidelity_loss_has_the_value_and_gradient_of_its_two_terms(size, weights):
    def loss():
        target = torch.rand(size[0], 3, *size[1:])
        output = (target + 0.1 * torch.randn_like(target) * (target > 0.2)).requires_grad_()
        value = losses.fidelity_loss(output, target, *torch.tensor(weights, dtype=torch.float32))
        return value, torch.autograd.grad(0.5 * value, output)[0] * output.numel()

    torch.testing.assert_close(*both(loss), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_diverged_output_gives_a_loss_that_is_not_finite(bad):
    output = torch.rand(1, 3, 20, 20)
    output[0, 1, 19, 19] = bad
    assert not losses.fidelity_loss(output, torch.rand_like(output), *torch.ones(2)).isfinite()


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_validation_ssim_scores_each_image_alike(size):
    def scores():
        target = torch.rand(size[0], 3, *size[1:])
        return ssim.gaussian_ssim(target + 0.2 * torch.rand(size[0], 1, 1, 1) * torch.randn_like(target), target)

    torch.testing.assert_close(*both(scores))


@pytest.mark.parametrize("size", [(2, 64, 128), (1, 37, 70), (1, 800, 1100)], ids=str)
def test_the_compact_generator_has_the_same_output_and_gradients(size):
    def step():
        generator, image = compact.Compact(identity_start=False), torch.rand(size[0], 3, *size[1:])
        output = generator(image)
        return output, torch.autograd.grad((output - image.flip(3)).square().mean(), list(generator.parameters()))

    (ours, our_gradients), (theirs, their_gradients) = both(step)
    torch.testing.assert_close(ours, theirs)
    for a, b in zip(our_gradients, their_gradients):
        assert (a - b).norm() <= 0.01 * b.norm()


@pytest.mark.parametrize("channels", [1, 4])
def test_an_image_that_is_not_rgb_is_refused(channels):
    with pytest.raises(RuntimeError, match="channels"):
        compact.Compact(identity_start=True)(torch.rand(1, channels, 64, 64))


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
