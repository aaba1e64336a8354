"""The networks and optimisers of a worker. They outlive trials, which copy their state in and out."""

import math
import os
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

import torch
from torch import Tensor, nn

from tuner.config.recipe import Loss, Network, Recipe
from tuner.model.discriminator import Discriminator
from tuner.model.fast.swap import accelerated
from tuner.model.hardware import Hardware
from tuner.model.networks import build_generator, initial_generator
from tuner.model.torch_internals import allow_recompiling
from tuner.training.graphs import Graphs
from tuner.training.layout import Tensors
from tuner.training.learner import Learner
from tuner.training.randomness import Purpose, keyed
from tuner.training.step import Step, Terms, paired_loss

STEPS_BEFORE_COMPILING = 20_000
"""Compiling a kind of step for a GPU takes a minute or more, and saves milliseconds, so few steps do not repay it."""


def _steps_before_compiling() -> float:
    return {"0": math.inf, "1": 0}.get(os.environ.get("TUNER_COMPILE", ""), STEPS_BEFORE_COMPILING)


def _seeded_weights(build: Callable[[], nn.Module], seed: int, purpose: Purpose) -> Tensors:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(keyed(seed, 0, 0, purpose).integers(2**63)))
        return build().state_dict()


def initial_weights(recipe: Recipe) -> Tensors:
    """The generator's first weights, which the seed decides."""
    return _seeded_weights(lambda: initial_generator(recipe.model), recipe.seed, Purpose.GENERATOR)


class Engine:
    """Trains one kind of generator, for any recipe."""

    def __init__(self, network: Network, hardware: Hardware, on_note: Callable[[str], None] = warnings.warn) -> None:
        """`on_note` hears of a speed-up that had to be given up."""
        self._on_note = cache(on_note)
        self.generator = accelerated(build_generator(network), hardware)
        discriminator = accelerated(Discriminator(), hardware)
        self._generator_learner, self._discriminator_learner = (
            Learner(self.generator, hardware),
            Learner(discriminator, hardware),
        )
        self._average = torch.zeros_like(self._generator_learner.weights)
        self.graphs = Graphs(self._do_without) if hardware.is_gpu else None
        loss_sum = self._average.new_zeros(())
        self._step = Step(
            self.generator, discriminator, self._generator_learner, self._discriminator_learner, loss_sum, {}, hardware
        )
        self._full_piece_pixels = hardware.piece_pixels
        self._piece_pixels: dict[Hashable, int] = {}
        """For each kind of work that has run out of memory."""
        self._shape: Hashable = None
        self._steps: Counter[Hashable] = Counter()
        self._steps_before_compiling = _steps_before_compiling()
        self._compiled: Callable[..., tuple[Tensor, Tensor]] | None = None

    @property
    def hardware(self) -> Hardware:
        """With the size of piece that is now in use."""
        return self._step.hardware

    def use_shape(self, shape: Hashable) -> None:
        """Take the size of piece that this kind of work is known to fit with."""
        self._shape = shape
        pixels = self._piece_pixels.get(shape, self._full_piece_pixels)
        self._step.hardware = replace(self.hardware, piece_pixels=pixels)

    def halve_pieces(self, least: int) -> bool:
        """Use less memory for the current kind of work. False if a piece would fall below `least` pixels."""
        self.graphs = Graphs(self._do_without) if self.hardware.is_gpu else None
        torch.cuda.empty_cache()
        if self.hardware.piece_pixels < 2 * least:
            return False
        self._piece_pixels[self._shape] = self.hardware.piece_pixels // 2
        self.use_shape(self._shape)
        return True

    def start_phase(self, recipe: Recipe, weights: Tensors | None) -> None:
        """Begin from `weights`, or from the seed's initial ones, with a fresh optimiser."""
        self._generator_learner.use(recipe.optimiser)
        self._generator_learner.restart(weights or initial_weights(recipe))
        self._average.copy_(self._generator_learner.weights)

    def start_discriminator(self, seed: int) -> None:
        """Begin from the seed's first weights, with a fresh optimiser."""
        self._discriminator_learner.restart(_seeded_weights(Discriminator, seed, Purpose.DISCRIMINATOR))

    def start_epoch(self, loss: Loss) -> None:
        """Take on the weights of the loss, and go back to the trained weights if the average was scored."""
        for name, weight in loss.weights().items():
            self._step.weights.setdefault(name, self._average.new_zeros(())).fill_(weight)
        self._step.loss_sum.zero_()
        for learner in (self._generator_learner, self._discriminator_learner):
            learner.compute_with(learner.weights)

    def train(self, batch: Tensor, terms: Terms, lr: float, discriminator_lr: float) -> None:
        """One step. Nothing here waits for the device."""
        self._generator_learner.lr.fill_(lr)
        self._discriminator_learner.lr.fill_(discriminator_lr)
        if self.graphs is None:
            self._learn(terms, batch)
            return
        self._steps[terms, batch.shape] += 1
        compiles = self._steps[terms, batch.shape] > self._steps_before_compiling
        self._step.paired_loss = self._compiled_loss() if compiles else paired_loss
        kind = terms, self._generator_learner.rule, compiles
        self.graphs.run(kind, batch, partial(self._rehearse, terms), partial(self._learn, terms))

    def _compiled_loss(self) -> Callable[..., tuple[Tensor, Tensor]]:
        if self._compiled is None:
            allow_recompiling(256)
            self._compiled = torch.compile(paired_loss, dynamic=False, fullgraph=True)
        return self._compiled

    def _learn(self, terms: Terms, batch: Tensor) -> None:
        self._step(batch, terms)
        self._generator_learner.update()
        if terms.adversarial:
            self._discriminator_learner.update()

    def _rehearse(self, terms: Terms, batch: Tensor) -> None:
        """Take a step and undo it. That compiles, and sets up cuDNN and cuBLAS, none of which a capture can do."""
        try:
            with self._undone():
                self._learn(terms, batch)
        except Exception as error:  # Compute nodes often have no C compiler, and each backend fails in its own way.
            if isinstance(error, torch.OutOfMemoryError) or self._step.paired_loss is paired_loss:
                raise
            self._step.paired_loss = self._compiled = paired_loss
            self._rehearse(terms, batch)
            self._do_without("torch.compile", error)

    @contextmanager
    def _undone(self) -> Iterator[None]:
        state = [self._step.loss_sum, *(flat for _, flat in self._buffers(False, True).values())]
        saved = [tensor.clone() for tensor in state]
        try:
            yield
        finally:
            for tensor, before in zip(state, saved):
                tensor.copy_(before)
            for learner in (self._generator_learner, self._discriminator_learner):
                learner.compute_with(learner.weights)

    def _do_without(self, what: str, error: Exception) -> None:
        reason = str(error).strip().partition("\n")[0]
        self._on_note(f"Training without {what}, which failed: {reason}")

    def update_average(self, decay: float) -> None:
        """Move the average towards the generator's weights."""
        self._average.lerp_(self._generator_learner.weights, 1 - decay)

    def end_epoch(self, averaged: bool) -> float:
        """Leave the weights to be scored in `generator`, and return the sum of the epoch's losses."""
        if averaged:
            self._generator_learner.compute_with(self._average)
        return self._step.loss_sum.item()

    def _buffers(self, averaged: bool, adversarial: bool) -> dict[str, tuple[Learner, Tensor]]:
        buffers = {"average": (self._generator_learner, self._average)} if averaged else {}
        learners = (
            {"generator": self._generator_learner, "discriminator": self._discriminator_learner}
            if adversarial
            else {"generator": self._generator_learner}
        )
        for name, learner in learners.items():
            buffers[name] = learner, learner.weights
            buffers |= {f"{name}.{kind}": (learner, flat) for kind, flat in learner.optimiser.state.items()}
        return buffers

    def snapshot(self, averaged: bool, adversarial: bool) -> Tensors:
        """A copy, on the host, of all that the training needs to go on. Names are `part/parameter`."""
        tensors: Tensors = {}
        for part, (learner, flat) in self._buffers(averaged, adversarial).items():
            copy = torch.empty(flat.shape, pin_memory=self.hardware.is_gpu).copy_(flat)
            named = learner.layout.named(copy) if copy.dim() else {"": copy}
            tensors |= {f"{part}/{name}": tensor for name, tensor in named.items()}
        return tensors

    def restore(self, recipe: Recipe, snapshot: Tensors) -> None:
        """Go on from a `snapshot`."""
        self._generator_learner.use(recipe.optimiser)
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
