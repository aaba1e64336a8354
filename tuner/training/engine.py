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
from torch import Tensor

from tuner.config.plugins import NO_PLUGINS, Plugins
from tuner.config.recipe import Loss, Recipe
from tuner.model import losses
from tuner.model.discriminator import Discriminator
from tuner.model.fast.swap import accelerated
from tuner.model.hardware import Hardware
from tuner.model.networks import CONSTRUCTION_SEED, build_generator
from tuner.model.seeding import global_seed
from tuner.model.torch_internals import allow_recompiling
from tuner.model.user_terms import user_term
from tuner.training.first_weights import initial_discriminator_weights
from tuner.training.graphs import Graphs
from tuner.training.layout import Tensors
from tuner.training.learner import Learner
from tuner.training.step import Losses, Step, Terms, paired_loss

STEPS_BEFORE_COMPILING = 20_000
"""Compiling a kind of step for a GPU takes a minute or more, and saves milliseconds, so few steps do not repay it."""


def _steps_before_compiling() -> float:
    return {"0": math.inf, "1": 0}.get(os.environ.get("TUNER_COMPILE", ""), STEPS_BEFORE_COMPILING)


def engine_key(recipe: Recipe) -> Hashable:
    """Equal for recipes that one engine can train."""
    return recipe.model.architecture, *recipe.user_names


class Engine:
    """Trains one kind of generator, for any recipe with the same `engine_key`."""

    def __init__(
        self,
        recipe: Recipe,
        hardware: Hardware,
        on_note: Callable[[str], None] = warnings.warn,
        plugins: Plugins = NO_PLUGINS,
    ) -> None:
        """`on_note` hears of a speed-up that had to be given up."""
        self._on_note = cache(on_note)
        self.runs_user_code = bool(recipe.user_names)
        if self.runs_user_code:
            hardware = hardware.for_user_code()
        with global_seed(CONSTRUCTION_SEED):
            self.generator = accelerated(build_generator(recipe.model, plugins), hardware)
            table = losses.TERMS | {
                f"extra.{name}": user_term(name, plugins, hardware.device) for name in recipe.user_terms
            }
            discriminator = accelerated(Discriminator(), hardware)
        # Channels-last weights would make a user's layers return such tensors, on which `view` fails.
        self._generator_learner = Learner(self.generator.owner_of_weights(), hardware, recipe.model.is_builtin)
        self._discriminator_learner = Learner(discriminator, hardware)
        self._average = torch.zeros_like(self._generator_learner.weights)
        self._step = Step(
            self.generator, discriminator, self._generator_learner, self._discriminator_learner, hardware, table
        )
        self.graphs = self._new_graphs()
        self._full_piece_pixels = hardware.piece_pixels
        self._piece_pixels: dict[Hashable, int] = {}
        """For each kind of work that has run out of memory."""
        self._shape: Hashable = None
        self._steps: Counter[Hashable] = Counter()
        self._steps_before_compiling = _steps_before_compiling()
        self._compiled: Callable[..., tuple[Losses, Tensor]] | None = None

    @property
    def hardware(self) -> Hardware:
        """With the size of piece that is now in use."""
        return self._step.hardware

    def use_shape(self, shape: Hashable) -> None:
        """Take the size of piece that this kind of work is known to fit with."""
        self._shape = shape
        pixels = self._piece_pixels.get(shape, self._full_piece_pixels)
        self._step.hardware = replace(self.hardware, piece_pixels=pixels)

    def halve_pieces(self, patch_pixels: int, batch_size: int) -> bool:
        """Use less memory for the current kind of work. False if its batch cannot be cut any smaller."""
        self.graphs = self._new_graphs()
        torch.cuda.empty_cache()
        pixels = self.hardware.piece_pixels
        if self.runs_user_code:
            pixels = min(pixels, patch_pixels * batch_size)
        has_batch_norm = any("BatchNorm" in type(layer).__name__ for layer in self.generator.modules())
        if pixels < 2 * patch_pixels or has_batch_norm:
            return False
        self._piece_pixels[self._shape] = pixels // 2
        self.use_shape(self._shape)
        return True

    def _new_graphs(self) -> Graphs | None:
        """A graph would silently freeze whatever a user's code decides in Python, such as which layer to skip."""
        return Graphs(self._do_without) if self.hardware.is_gpu and not self.runs_user_code else None

    def start_phase(self, recipe: Recipe, weights: Tensors) -> None:
        """Begin from `weights`, with a fresh optimiser."""
        self._generator_learner.use(recipe.optimiser)
        self._generator_learner.restart(weights)
        self._average.copy_(self._generator_learner.weights)

    def start_discriminator(self, seed: int) -> None:
        """Begin from the seed's first weights, with a fresh optimiser."""
        self._discriminator_learner.restart(initial_discriminator_weights(seed))

    def start_epoch(self, loss: Loss) -> None:
        """Take on the weights of the loss, and go back to the trained weights if the average was scored."""
        for name, weight in loss.weights().items():
            self._step.weights.setdefault(name, self._average.new_zeros(())).fill_(weight)
        for name in ("total", "discriminator", *self._step.weights):
            self._step.sums.setdefault(name, self._average.new_zeros(())).zero_()
        self.generator.train()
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

    def _compiled_loss(self) -> Callable[..., tuple[Losses, Tensor]]:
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
        state = [*self._step.sums.values(), *(flat for _, flat in self._buffers(False, True).values())]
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

    def end_epoch(self, averaged: bool) -> dict[str, float]:
        """Leave `generator` ready to be scored, and return the sums of the epoch's losses."""
        self.generator.eval()
        if averaged:
            self._generator_learner.compute_with(self._average)
        return dict(zip(self._step.sums, torch.stack(list(self._step.sums.values())).tolist()))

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
        tensors = {f"untrained/{name}": value for name, value in self._generator_learner.untrained().items()}
        for part, (learner, flat) in self._buffers(averaged, adversarial).items():
            copy = torch.empty(flat.shape, pin_memory=self.hardware.is_gpu).copy_(flat)
            named = learner.layout.named(copy) if copy.dim() else {"": copy}
            tensors |= {f"{part}/{name}": tensor for name, tensor in named.items()}
        return tensors

    def restore(self, recipe: Recipe, snapshot: Tensors) -> None:
        """Go on from a `snapshot`."""
        self._generator_learner.use(recipe.optimiser)
        self._generator_learner.load_untrained(_part(snapshot, "untrained"))
        for part, (learner, flat) in self._buffers(True, True).items():
            if (tensors := _part(snapshot, part)) and flat.dim():
                learner.fill(flat, tensors)
            elif tensors:
                flat.copy_(tensors[""])


def _part(snapshot: Tensors, part: str) -> Tensors:
    return {name.removeprefix(f"{part}/"): t for name, t in snapshot.items() if name.startswith(f"{part}/")}


def scored_weights(snapshot: Tensors) -> Tensors:
    """The generator's weights as they were validated: the averaged ones, if the recipe keeps an average."""
    return (_part(snapshot, "average") or _part(snapshot, "generator")) | _part(snapshot, "untrained")
