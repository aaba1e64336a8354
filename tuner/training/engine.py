"""The networks and optimisers of a worker. They outlive trials, which copy their state in and out."""

import copy
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor, nn

from tuner.config.recipe import Loss, Network, Recipe
from tuner.model.discriminator import Discriminator
from tuner.model.hardware import Hardware
from tuner.model.networks import build_generator
from tuner.training.graphs import Graphs
from tuner.training.randomness import Purpose, keyed
from tuner.training.step import Step, Terms, paired_loss

Tensors = dict[str, Tensor]
ModuleT = TypeVar("ModuleT", bound=nn.Module)


class _Learner:
    """Float32 weights with their Adam. Every tensor keeps its address, as CUDA graphs require."""

    def __init__(self, network: nn.Module, hardware: Hardware) -> None:
        self.weights = {name: parameter.detach() for name, parameter in network.named_parameters()}
        self.gradients = [torch.zeros_like(weight) for weight in self.weights.values()]
        self.lr = torch.zeros((), device=hardware.device)
        for weight, gradient in zip(self.weights.values(), self.gradients):
            weight.grad = gradient
        self.adam = torch.optim.Adam(self.weights.values(), self.lr, fused=True, capturable=hardware.is_gpu)
        self.adam.step()  # With no gradient and no learning rate, this only allocates the moments.
        self.moments = {
            f"{name}.{kind}": moment
            for name, weight in self.weights.items()
            for kind, moment in self.adam.state[weight].items()
        }

    def restart(self, weights: Mapping[str, Tensor]) -> None:
        """Start from `weights` with a fresh Adam."""
        _copy(self.weights, weights)
        torch._foreach_zero_(list(self.moments.values()))


def _copy(into: Mapping[str, Tensor], source: Mapping[str, Tensor]) -> None:
    with torch.no_grad():
        torch._foreach_copy_(list(into.values()), [source[name] for name in into])


def _initial(build: Callable[[], ModuleT], seed: int, purpose: Purpose) -> ModuleT:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(keyed(seed, 0, 0, purpose).integers(2**63)))
        return build()


class Engine:
    """Trains one kind of generator, for any recipe."""

    def __init__(self, network: Network, hardware: Hardware) -> None:
        master = build_generator(network).to(hardware.device).computing_in(torch.float32)
        discriminator = Discriminator().to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # One cast of the weights a step gives the same numbers as autocast, which casts for every layer and piece.
        self.generator = copy.deepcopy(master).computing_in(hardware.dtype)
        self._working = dict(self.generator.named_parameters())
        self._g, self._d = _Learner(master, hardware), _Learner(discriminator, hardware)
        self._average = {name: weight.clone() for name, weight in self._g.weights.items()}
        self._graphs = Graphs() if hardware.is_gpu else None
        loss_sum, weights = torch.zeros((), device=hardware.device), torch.zeros(5, device=hardware.device)
        self._step = Step(self.generator, discriminator, self._g.gradients, self._d.gradients, loss_sum, weights, hardware)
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
        self._graphs = Graphs() if self.hardware.is_gpu else None
        torch.cuda.empty_cache()
        return True

    def start_phase(self, recipe: Recipe, weights: Mapping[str, Tensor] | None) -> None:
        """Begin from `weights`, or from the seed's initial ones, with a fresh Adam."""
        weights = weights or _initial(lambda: build_generator(recipe.model), recipe.seed, Purpose.GENERATOR).state_dict()
        self._g.restart(weights)
        _copy(self._average, weights)

    def start_discriminator(self, seed: int) -> None:
        self._d.restart(_initial(Discriminator, seed, Purpose.DISCRIMINATOR).state_dict())

    def start_epoch(self, loss: Loss) -> None:
        self._step.weights.copy_(torch.tensor([loss.alpha, loss.beta, loss.gamma, loss.delta, loss.colour]))
        self._step.loss_sum.zero_()
        _copy(self._working, self._g.weights)

    def train(self, batch: Tensor, terms: Terms, lr: float, discriminator_lr: float) -> None:
        """One step. Nothing here waits for the device."""

        def step(pairs: Tensor) -> None:
            self._step(pairs, terms)
            self._g.adam.step()
            if terms.adversarial:
                self._d.adam.step()
            _copy(self._working, self._g.weights)

        def rehearse(pairs: Tensor) -> None:
            replace(self._step, loss_sum=torch.zeros_like(self._step.loss_sum))(pairs, terms)

        self._g.lr.fill_(lr)
        self._d.lr.fill_(discriminator_lr)
        if self._graphs is None:
            step(batch)
        else:
            self._graphs.run(terms, batch, rehearse, step)

    def update_average(self, decay: float) -> None:
        torch._foreach_lerp_(list(self._average.values()), list(self._g.weights.values()), 1 - decay)

    def end_epoch(self, averaged: bool) -> float:
        """Leave the weights to be scored in `generator`, and return the sum of the epoch's losses."""
        if averaged:
            _copy(self._working, self._average)
        return self._step.loss_sum.item()

    def _state(self, averaged: bool, adversarial: bool) -> Tensors:
        parts = {"generator": self._g.weights, "generator_adam": self._g.moments}
        parts |= {"average": self._average} if averaged else {}
        parts |= {"discriminator": self._d.weights, "discriminator_adam": self._d.moments} if adversarial else {}
        return {f"{part}/{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def snapshot(self, averaged: bool, adversarial: bool) -> Tensors:
        """A copy, on the host, of all that the training needs to go on."""
        state = self._state(averaged, adversarial)
        copies = {name: tensor.to("cpu", non_blocking=True, copy=True) for name, tensor in state.items()}
        if self.hardware.is_gpu:
            torch.cuda.current_stream().synchronize()
        return copies

    def restore(self, snapshot: Tensors) -> None:
        _copy({name: tensor for name, tensor in self._state(True, True).items() if name in snapshot}, snapshot)


def scored_weights(snapshot: Tensors) -> Tensors:
    """The generator's weights as they were validated: the averaged ones, if the recipe keeps an average."""
    part = "average/" if any(name.startswith("average/") for name in snapshot) else "generator/"
    return {name.removeprefix(part): tensor for name, tensor in snapshot.items() if name.startswith(part)}
