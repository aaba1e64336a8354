import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

from tests.training.plain import PlainOptimiser, distance, newton_schulz
from tuner.config.recipe import Optimisation
from tuner.model.hardware import Hardware
from tuner.training.learner import Learner
from tuner.training.orthogonal import orthogonalise

EXACT = replace(Hardware.detect(), device=torch.device("cpu"), precision="float32")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def with_singular_values(values, rows, columns):
    left, right = (torch.linalg.qr(torch.randn(side, len(values)))[0] for side in (rows, columns))
    return left * values @ right.T, left @ right.T


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("scale", [1e-5, 1, 1e4])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_out_the_values(scale, dtype):
    cases = [with_singular_values(scale / torch.arange(1, 97), 96, columns) for columns in (96, 864)]
    for ours, (_, polar) in zip(orthogonalise([matrix for matrix, _ in cases], dtype), cases, strict=True):
        values = torch.linalg.svdvals(ours.float())
        assert values.min() > 0.55 and values.max() < 1.35
        assert torch.cosine_similarity(ours.float().flatten(), polar.flatten(), 0) > 0.97


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rank", [1, 4, 40])
def test_a_gradient_of_low_rank_or_of_zeros_does_not_blow_up(rank, dtype):
    matrix, _ = with_singular_values(1 / torch.arange(1, rank + 1), 192, 576)
    ours, zeros = orthogonalise([matrix, torch.zeros(192, 192)], dtype)
    assert torch.linalg.svdvals(ours.float()).max() < 1.35
    assert not zeros.any()


def test_iterating_on_the_gram_matrix_is_the_usual_iteration():
    matrix, _ = with_singular_values(torch.logspace(0, -4, 32), 32, 288)
    assert torch.allclose(orthogonalise([matrix], torch.float32)[0], newton_schulz(matrix), atol=1e-3)


@pytest.mark.parametrize("name", ["adam", "muon"])
@pytest.mark.parametrize(("weight_decay", "clip"), [(0, None), (3, None), (0, 500)])
def test_an_update_is_that_of_plain_pytorch(name, weight_decay, clip):
    # RGB kernels, a wide one, a tall one and a transposed one.
    layers = (
        nn.Conv2d(3, 8, 3),
        nn.Conv2d(8, 8, 3),
        nn.Conv2d(8, 24, 1),
        nn.ConvTranspose2d(24, 8, 2),
        nn.Conv2d(8, 3, 1),
    )
    plain = nn.Sequential(*layers)
    start, settings = copy.deepcopy(plain.state_dict()), Optimisation(name=name, weight_decay=weight_decay, clip=clip)
    learner, optimiser = Learner(copy.deepcopy(plain), EXACT), PlainOptimiser(plain.parameters(), settings, 0.01)
    learner.use(settings)
    learner.restart(start)
    learner.lr.fill_(0.01)
    for size in (1, 100, 0.1, 30, 1):  # Some are clipped, and some are not.
        for parameter in plain.parameters():
            parameter.grad = size * torch.randn_like(parameter)
        learner.add_gradients([parameter.grad for parameter in plain.parameters()], first=True)
        learner.update()
        optimiser.step()
    assert distance(learner.layout.named(learner.weights), plain.state_dict()) < 1e-3 * distance(
        start, plain.state_dict()
    )
