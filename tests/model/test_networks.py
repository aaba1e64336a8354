import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage.color import deltaE_ciede2000, rgb2lab
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch.nn import functional

from tests.support import frame
from tuner.config.measures import MEASURES
from tuner.config.recipe import Network
from tuner.model import losses, measures
from tuner.model.compact import Compact
from tuner.model.discriminator import Discriminator
from tuner.model.generator import Prediction
from tuner.model.hardware import Hardware
from tuner.model.lmspec import Lmspec
from tuner.model.networks import initial_generator
from tuner.model.pixels import to_float
from tuner.model.pyramid import enlarge, enlarged_levels, laplacian_pyramid, shrink
from tuner.model.ssim import gaussian_ssim

KERNEL = np.outer(*[np.array([1, 4, 6, 4, 1]) / 16] * 2)


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape)))


def at_the_identity(name):
    return initial_generator(Network(name=name, identity_start=True))


def score_image(output, target):
    return measures.score_image(output, target, MEASURES, Hardware.detect())


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_parameter_counts_are_the_papers():
    generator = Lmspec()
    assert [count(stage) for stage in generator.stages] == [4_365_915, 1_083_675, 1_083_675, 482_067]
    assert (count(generator), count(Discriminator())) == (7_015_449, 962_585)


def test_the_pyramid_is_signed_and_reconstructs_its_input():
    image = noise(2, 3, 64, 96)
    rebuilt, *bands = laplacian_pyramid(image)
    for band in bands:
        assert band.min() < 0
        rebuilt = enlarge(rebuilt) + band
    assert len(bands) == 3
    assert torch.allclose(rebuilt, image, atol=1e-6)


def test_the_pyramids_filters_match_scipys():
    image, sparse = noise(1, 1, 10, 14), np.zeros((20, 28))
    sparse[::2, ::2] = image[0, 0]
    assert np.allclose(shrink(image)[0, 0], ndimage.convolve(image[0, 0], KERNEL, mode="mirror")[::2, ::2], atol=1e-6)
    assert np.allclose(enlarge(image)[0, 0], ndimage.convolve(sparse, 4 * KERNEL, mode="mirror"), atol=1e-6)


@pytest.mark.parametrize("build", [Lmspec, Compact])
def test_both_generators_take_any_size_and_predict_every_level(build):
    generator = build()
    for shape in ((1, 3, 1, 1), (2, 3, 37, 131)):
        assert generator(noise(*shape)).shape == shape
    patches = noise(2, 3, 64, 64)
    assert [level.shape for level in generator.predict(patches).levels()] == [x.shape for x in enlarged_levels(patches)]


def test_padding_repeats_the_edge():
    generator, image = Lmspec(), noise(1, 3, 100, 120)
    assert torch.equal(generator(image), generator(functional.pad(image, [0, 8, 0, 28], "replicate"))[..., :100, :120])


def test_the_compact_generator_can_start_at_the_identity():
    image = noise(1, 3, 64, 64)
    assert torch.allclose(at_the_identity("compact")(image), image, atol=1e-6)


def test_the_papers_generator_can_start_at_the_identity_but_for_its_blocky_enlargements():
    image, generator = to_float(torch.tensor(frame(0, 128, 256)[None])), at_the_identity("lmspec")
    expected, *bands = laplacian_pyramid(image)
    for band in bands:
        expected = functional.interpolate(expected, scale_factor=2) + band
    assert torch.allclose(generator(image), expected, atol=1e-6)
    assert (generator(image) - image).abs().mean() < 0.03
    assert count(generator) == count(Lmspec())


@pytest.mark.parametrize("side", [16, 64, 200, 256, 512])
def test_the_discriminator_gives_one_logit_at_any_patch_size(side):
    assert Discriminator()(noise(3, 3, side, side)).shape == (3,)


def test_the_discriminator_normalises_in_groups_of_eight():
    judge, patches = Discriminator(), noise(12, 3, 64, 64)
    assert torch.allclose(judge(patches), torch.cat([judge(patches[:8]), judge(patches[8:])]), atol=1e-6)


@pytest.mark.parametrize("spread", [0, 3, 40])
@pytest.mark.parametrize(
    "target", [frame(1, 97, 130), np.full((64, 64, 3), 250, np.uint8), np.zeros((30, 30, 3), np.uint8)], ids=range(3)
)
def test_validation_ssim_is_scikit_images(target, spread):
    output = (target + np.random.default_rng(0).normal(0, spread, target.shape)).clip(0, 255).astype(np.uint8)
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "data_range": 255}
    expected = structural_similarity(target, output, channel_axis=2, **options)
    assert gaussian_ssim(*(to_float(torch.tensor(x[None])) for x in (output, target))).item() == pytest.approx(
        expected, abs=1e-4
    )
    scores = score_image(output, target)
    assert scores["ssim"] == pytest.approx(expected)
    assert scores["psnr"] == pytest.approx(peak_signal_noise_ratio(target, output) if spread else 100)


@pytest.mark.parametrize("kind", ["tissue", "any colours", "blues", "greys", "equal"])
def test_the_colour_errors_are_scikit_images(kind):
    random = np.random.default_rng(0)
    output, target = random.integers(256, size=(2, 300, 301, 3), dtype=np.uint8)
    output, target = {
        "tissue": (frame(1, 300, 301), frame(2, 300, 301)[..., [0, 2, 1]]),
        "any colours": (output, target),
        "blues": (np.sort(output), np.sort(target)),
        "greys": (output, target[..., [0, 0, 0]]),
        "equal": (target, target),
    }[kind]
    ours, theirs = rgb2lab(output), rgb2lab(target)
    our_hue, their_hue = (lab[..., 1] + 1j * lab[..., 2] for lab in (ours, theirs))
    angles = np.abs(np.angle((our_hue * their_hue.conj())[np.abs(their_hue) > 5], deg=True))
    scores = score_image(output, target)
    assert scores["delta_e"] == pytest.approx(deltaE_ciede2000(theirs, ours).mean(), rel=1e-4, abs=1e-5)
    assert scores["hue_error"] == pytest.approx(angles.mean() if angles.size else 0, rel=1e-4, abs=1e-5)


def test_pixels_clipped_to_white_have_the_hue_error_that_scikit_image_gives_them():
    target = frame(0)
    ours, theirs = (rgb2lab(image) @ [0, 1, 1j] for image in (np.full_like(target, 255), target))
    expected = np.abs(np.angle(ours / theirs, deg=True)).mean()
    assert score_image(np.full_like(target, 255), target)["hue_error"] == pytest.approx(expected, abs=1)


def test_the_ssim_loss_is_scikit_images_with_a_3_by_3_window():
    output, target = noise(1, 3, 9, 11).double().requires_grad_(), noise(1, 3, 9, 12)[..., 1:].double()
    pair = (x[0].detach().numpy() for x in (output, target))
    expected = structural_similarity(*pair, channel_axis=0, win_size=3, use_sample_covariance=False, data_range=1)
    assert losses.ssim_loss(output, target).item() == pytest.approx((1 - expected) / 2)


def test_the_pyramid_loss_weighs_coarse_levels_most():
    target = noise(1, 3, 32, 32)
    predictions = [level + error for level, error in zip(enlarged_levels(target), (0.1, 0.01, 0.001))]
    assert losses.pyramid_loss(Prediction(target, predictions), target).item() == pytest.approx(0.421, abs=1e-5)


def test_the_colour_loss_is_cielabs_hue_difference_with_a_tenth_of_the_squared_chroma_difference():
    colours = [0.8, 0.4, 0.3], [0.6, 0.45, 0.2]
    ours, theirs = (complex(*rgb2lab(np.array(colour))[1:]) for colour in colours)
    expected = (abs(ours - theirs) ** 2 - 0.9 * (abs(ours) - abs(theirs)) ** 2) ** 0.5 / 100
    output, target = (torch.tensor(colour).view(1, 3, 1, 1).expand(1, 3, 8, 8) for colour in colours)
    assert losses.colour_loss(Prediction(output), target).item() == pytest.approx(expected, rel=1e-3)
    black = torch.zeros(1, 3, 8, 8, requires_grad=True)
    assert torch.autograd.grad(losses.colour_loss(Prediction(black), black.detach()), black)[0].isfinite().all()
