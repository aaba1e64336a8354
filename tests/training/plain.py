"""The training as plain PyTorch would do it. The tests of a CPU and of a GPU both compare with this."""

import copy
from dataclasses import dataclass

import torch
from torch.nn import functional

from tests.support import tiny_recipe
from tuner.model import losses
from tuner.model.discriminator import Discriminator
from tuner.model.hardware import Hardware
from tuner.model.networks import build_generator
from tuner.model.pixels import to_float
from tuner.training.engine import scored_weights
from tuner.training.loop import TrainingState
from tuner.training.patches import plan_epoch

OPTIMISERS = {
    "adam": {"name": "adam", "weight_decay": 0, "clip": None},
    "muon": {"name": "muon", "weight_decay": 5, "clip": 0.01},
}


class AsAGpu(Hardware):
    is_gpu = True


def is_hidden_kernel(parameter):
    return parameter.dim() == 4 and 3 not in parameter.shape[:2]


def newton_schulz(matrix):
    x = matrix.double()
    x = x / (torch.linalg.svdvals(x).pow(4).sum().sqrt() + 1e-16).sqrt()
    for _ in range(5):
        gram = x @ x.T if x.shape[0] <= x.shape[1] else x.T @ x
        polynomial = -4.775 * gram + 2.0315 * gram @ gram
        x = 3.4445 * x + (polynomial @ x if x.shape[0] <= x.shape[1] else x @ polynomial)
    return x.float()


class PlainOptimiser:
    def __init__(self, parameters, settings, lr):
        self.parameters, self.settings, self.lr = list(parameters), settings, lr
        self.kernels = [parameter for parameter in self.parameters if is_hidden_kernel(parameter)]
        self.momenta = {kernel: torch.zeros_like(kernel) for kernel in self.kernels if settings.name == "muon"}
        self.adam = torch.optim.Adam([parameter for parameter in self.parameters if parameter not in self.momenta], lr)

    @torch.no_grad()
    def step(self):
        if self.settings.clip:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.clip)
        for kernel in self.kernels:
            kernel *= 1 - self.lr * self.settings.weight_decay
        self.adam.step()
        for kernel, momentum in self.momenta.items():
            momentum.mul_(0.9).add_(kernel.grad, alpha=0.1)
            matrix = (0.1 * kernel.grad + 0.9 * momentum).flatten(1)
            kernel -= self.lr * 0.2 * max(matrix.shape) ** 0.5 * newton_schulz(matrix).view(kernel.shape)
        for parameter in self.parameters:
            parameter.grad = None


def distance(ours, theirs):
    return sum((ours[name] - theirs[name]).square().sum() for name in ours).sqrt().item()


@dataclass(frozen=True)
class Errors:
    """The loss's relative error, and each network's error as a share of how far it moved. A frozen one has 1."""

    loss: float
    generator: float
    discriminator: float


def adversarial_recipe(model, optimiser):
    return tiny_recipe().changed(
        {
            "model": {"name": model, "identity_start": False},
            "optimiser": OPTIMISERS[optimiser],
            "loss": {"delta": 0.5, "colour": 0},
            "phase1": {"epochs": 1},
            "phase2": {"epochs": 1, "batch_size": 7},
            "discriminator": {"start_epoch": 0},
            "schedule": {"average": 0, "decay": "halving", "warmup": 0},
        }
    )


def errors_against_plain_pytorch(trainer, dataset, recipe):
    """Compare the second epoch of an `adversarial_recipe` with the same steps in float32 on a CPU."""
    before, after = trainer.epochs(recipe, "over", TrainingState(), recipe.epochs)
    trainer.engine(recipe).start_discriminator(recipe.seed)
    initial = trainer.engine(recipe).snapshot(averaged=False, adversarial=True)

    generator, judge = build_generator(recipe.model), Discriminator()
    generator.load_state_dict(scored_weights(before.state.tensors))
    judge.load_state_dict({name: initial[f"discriminator/{name}"] for name in judge.state_dict()})
    optimiser = PlainOptimiser(generator.parameters(), recipe.optimiser, recipe.phase2.lr)
    adam = torch.optim.Adam(judge.parameters(), recipe.discriminator.lr)
    plan, seen = plan_epoch(dataset.store, dataset.rows("over", "train"), recipe, 2, 0), []
    for batch in trainer.frames.batches(plan, recipe.phase2.patch):
        image, target = to_float(batch.cpu()).unbind(1)
        output, _ = prediction = generator.predict(image)
        loss = recipe.loss.alpha * losses.pyramid_loss(prediction, target)
        loss += recipe.loss.beta * (output - target).abs().mean()
        loss += recipe.loss.gamma * losses.ssim_loss(output, target)
        loss -= recipe.loss.delta * functional.logsigmoid(copy.deepcopy(judge)(output)).mean()
        real, generated = judge(target), judge(output.detach())
        entropy = functional.binary_cross_entropy_with_logits
        (loss + entropy(real, torch.ones_like(real)) + entropy(generated, torch.zeros_like(real))).backward()
        optimiser.step()
        adam.step()
        adam.zero_grad()
        seen.append(loss.item())

    weights, judges = generator.state_dict(), {f"discriminator/{k}": v for k, v in judge.state_dict().items()}
    moved = distance(weights, scored_weights(before.state.tensors))
    return Errors(
        loss=abs(after.loss * len(seen) / sum(seen) - 1),
        generator=distance(weights, scored_weights(after.state.tensors)) / moved,
        discriminator=distance(judges, after.state.tensors) / distance(judges, initial),
    )
