"""The networks and optimisers of a worker. They outlive trials, which copy their state in and out."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from tuner.config.recipe import Loss, Network, Recipe
from tuner.model.discriminator import Discriminator
from tuner.model.hardware import Hardware
from tuner.model.networks import build_generator
from tuner.training.graphs import Graphs
from tuner.training.learner import Learner, Tensors
from tuner.training.randomness import Purpose, keyed
from tuner.training.step import Step, Terms, paired_loss


def _initial_weights(build: Callable[[], nn.Module], seed: int, purpose: Purpose) -> Tensors:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(keyed(seed, 0, 0, purpose).integers(2**63)))
        return build().state_dict()


def initial_generator(recipe: Recipe) -> Tensors:
    return _initial_weights(lambda: build_generator(recipe.model), recipe.seed, Purpose.GENERATOR)


class Engine:
    """Trains one kind of generator, for any recipe."""

    def __init__(self, network: Network, hardware: Hardware) -> None:
        self.generator = build_generator(network).to(hardware.device).computing_in(hardware.dtype)
        discriminator = Discriminator().to(hardware.device, hardware.dtype)
        self._g, self._d = Learner(self.generator), Learner(discriminator)
        self._average = torch.zeros_like(self._g.weights)
        self.graphs = Graphs() if hardware.is_gpu else None
        loss_sum, weights = torch.zeros((), device=hardware.device), torch.zeros(5, device=hardware.device)
        self._step = Step(self.generator, discriminator, self._g, self._d, loss_sum, weights, hardware)
        if hardware.is_gpu and os.environ.get("TUNER_COMPILE") != "0":
            torch._dynamo.config.recompile_limit = 256
            self._step.paired_loss = torch.compile(paired_loss, dynamic=False, fullgraph=True)

    @property
    def hardware(self) -> Hardware:
        return self._step.hardware

    def halve_pieces(self, side: int) -> bool:
        """Use less memory from now on. False if a piece is a single patch already."""
        if self.hardware.piece_pixels < 2 * side * side:
            return False
        self._step.hardware = replace(self.hardware, piece_pixels=self.hardware.piece_pixels // 2)
        self.graphs = Graphs() if self.hardware.is_gpu else None
        torch.cuda.empty_cache()
        return True

    def start_phase(self, recipe: Recipe, weights: Tensors | None) -> None:
        """Begin from `weights`, or from the seed's initial ones, with a fresh Adam."""
        self._g.restart(weights or initial_generator(recipe))
        self._average.copy_(self._g.weights)

    def start_discriminator(self, seed: int) -> None:
        self._d.restart(_initial_weights(Discriminator, seed, Purpose.DISCRIMINATOR))

    def start_epoch(self, loss: Loss) -> None:
        self._step.weights.copy_(torch.tensor([loss.alpha, loss.beta, loss.gamma, loss.delta, loss.colour]))
        self._step.loss_sum.zero_()
        for learner in (self._g, self._d):
            learner.compute_with(learner.weights)

    def train(self, batch: Tensor, terms: Terms, lr: float, discriminator_lr: float) -> None:
        """One step. Nothing here waits for the device."""

        def step(pairs: Tensor) -> None:
            self._step(pairs, terms)
            self._g.update()
            if terms.adversarial:
                self._d.update()

        self._g.lr.fill_(lr)
        self._d.lr.fill_(discriminator_lr)
        if self.graphs is None:
            step(batch)
        else:
            self.graphs.run(terms, batch, partial(self.rehearse, terms), step)

    def rehearse(self, terms: Terms, batch: Tensor) -> None:
        """Compute a batch's gradients, which compiles what needs it, and change no state."""
        try:
            replace(self._step, loss_sum=torch.zeros_like(self._step.loss_sum))(batch, terms)
        except torch._dynamo.exc.TorchDynamoException as error:  # Compute nodes often have no C compiler.
            reason = str(error).strip().partition("\n")[0]
            warnings.warn(f"Training without torch.compile, which failed: {reason}", stacklevel=1)
            self._step.paired_loss = paired_loss
            self.rehearse(terms, batch)

    def update_average(self, decay: float) -> None:
        self._average.lerp_(self._g.weights, 1 - decay)

    def end_epoch(self, averaged: bool) -> float:
        """Leave the weights to be scored in `generator`, and return the sum of the epoch's losses."""
        if averaged:
            self._g.compute_with(self._average)
        return self._step.loss_sum.item()

    def _buffers(self, averaged: bool, adversarial: bool) -> dict[str, tuple[Learner, Tensor]]:
        buffers = {"average": (self._g, self._average)} if averaged else {}
        for name, learner in [("generator", self._g), ("discriminator", self._d)][: 1 + adversarial]:
            buffers[name] = learner, learner.weights
            buffers |= {f"{name}.{kind}": (learner, moment) for kind, moment in learner.moments.items()}
        return buffers

    def snapshot(self, averaged: bool, adversarial: bool) -> Tensors:
        """A copy, on the host, of all that the training needs to go on. Names are `part/parameter`."""
        tensors: Tensors = {}
        for part, (learner, flat) in self._buffers(averaged, adversarial).items():
            copy = torch.empty(flat.shape, pin_memory=self.hardware.is_gpu).copy_(flat)
            tensors |= {f"{part}/{name}": v for name, v in (learner.named(copy) if copy.dim() else {"": copy}).items()}
        return tensors

    def restore(self, snapshot: Tensors) -> None:
        for part, (learner, flat) in self._buffers(True, True).items():
            if (tensors := _part(snapshot, part)) and flat.dim():
                learner.fill(flat, tensors)
            elif tensors:
                flat.copy_(tensors[""])


def _part(snapshot: Tensors, part: str) -> Tensors:
    return {name.removeprefix(f"{part}/"): t for name, t in snapshot.items() if name.startswith(f"{part}/")}


def scored_weights(snapshot: Tensors) -> Tensors:
    """The generator's weights as they were validated: the averaged ones, if the recipe keeps an average."""
    return _part(snapshot, "average") or _part(snapshot, "generator")
