"""The one training loop: two phases, a discriminator that joins late, and early stopping."""

import gc
import math
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from tuner.config.plugins import NO_PLUGINS, Plugins
from tuner.config.recipe import Recipe
from tuner.data.dataset import Dataset
from tuner.data.pair import faults_of
from tuner.data.store import Rows
from tuner.model.hardware import Hardware
from tuner.system.errors import DivergedError, RunError
from tuner.training.engine import Engine, engine_key, scored_weights
from tuner.training.first_weights import initial_weights
from tuner.training.frames import Frames
from tuner.training.layout import Tensors
from tuner.training.patches import plan_epoch, plan_turns
from tuner.training.randomness import Purpose, seeded_globally
from tuner.training.schedule import Progress, average_decay, lr_factor, phase_at
from tuner.training.step import Terms
from tuner.training.validation import validation_scores

_ENGINES_KEPT = 2


@dataclass(frozen=True)
class TrainingState:
    """A training between two epochs. Its tensors are on the host."""

    progress: Progress = field(default_factory=Progress)
    tensors: Tensors = field(default_factory=dict)
    best_weights: Tensors = field(default_factory=dict)


@dataclass(frozen=True)
class FinishedEpoch:
    """One finished epoch."""

    epoch: int
    loss: float
    score: float
    state: TrainingState
    validation: dict[str, float]
    terms: dict[str, float]


class CancelledError(Exception):
    """`Trainer.cancel` was set."""


class Trainer:
    """Trains any number of recipes on one data set, one after another, and stays warm between them."""

    def __init__(
        self,
        dataset: Dataset,
        hardware: Hardware,
        check: Callable[[], None] = lambda: None,
        on_note: Callable[[str], None] = warnings.warn,
        plugins: Plugins = NO_PLUGINS,
        start_copies: Path | None = None,
    ) -> None:
        """`check` is called before each step, and may raise to stop the training. `on_note` is for the user."""
        self._on_note, self._plugins, self._start_copies = on_note, plugins, start_copies
        self._check = check
        self.hardware = hardware
        self.cancel = threading.Event()
        self._dataset = dataset
        self.frames = Frames(dataset.store, hardware)
        self._engines: dict[Hashable, Engine] = {}
        self._validation_pixels: dict[Hashable, int] = {}

    def engine(self, recipe: Recipe) -> Engine:
        """The engine for a recipe's generator. Only the latest few are kept, so memory stays flat."""
        key = engine_key(recipe)
        if key not in self._engines and len(self._engines) >= _ENGINES_KEPT:
            del self._engines[next(iter(self._engines))]
            gc.collect()
            torch.cuda.empty_cache()
        is_kept = key in self._engines
        engine = self._engines.pop(key) if is_kept else Engine(recipe, self.hardware, self._on_note, self._plugins)
        self._engines[key] = engine  # Now the latest.
        return self._engines[key]

    def first_weights(self, recipe: Recipe) -> Tensors:
        """The weights that a recipe's training begins with."""
        return initial_weights(recipe, self._plugins, self._start_copies)

    def epochs(self, recipe: Recipe, subset: str, state: TrainingState, until: int) -> Iterator[FinishedEpoch]:
        """Train on from `state` until `until` epochs are behind us."""
        dataset, engine = self._dataset.with_extra_validation(recipe.data.extra_validation), self.engine(recipe)
        torch.set_num_threads(engine.hardware.operator_threads)
        held_out = [dataset.rows(fault, "validation")[: recipe.data.validation_frames] for fault in faults_of(subset)]
        if state.tensors:
            engine.restore(recipe, state.tensors)
        while (position := state.progress.position) < min(until, recipe.epochs):
            terms = self._train_within_memory(engine, recipe, dataset, subset, state)
            validation = self._validate(engine, recipe, held_out)
            loss, score = terms.pop("total"), validation[recipe.objective]
            if not math.isfinite(loss + score):
                what = f"validation score became {score}" if math.isfinite(loss) else f"loss became {loss}"
                raise DivergedError(f"The {what} in epoch {position + 1}.")
            progress = state.progress.after(recipe, score)
            tensors = engine.snapshot(recipe.schedule.average > 0, _adversarial(recipe, position))
            is_best = progress.best_epoch == position + 1
            state = TrainingState(progress, tensors, scored_weights(tensors) if is_best else state.best_weights)
            yield FinishedEpoch(position + 1, loss, score, state, validation, terms)

    def _train_within_memory(
        self, engine: Engine, recipe: Recipe, dataset: Dataset, subset: str, state: TrainingState
    ) -> dict[str, float]:
        number, phase, epoch = phase_at(recipe, state.progress.position)
        terms = Terms.of(recipe.loss, _adversarial(recipe, state.progress.position))
        engine.use_shape((phase.patch, phase.batch_size, terms))
        while True:
            with suppress(torch.OutOfMemoryError), seeded_globally(recipe.seed, number, epoch, Purpose.NOISE):
                return self._train(engine, recipe, dataset, subset, state, terms)
            # Here the exception has gone, and with it the memory that its traceback held.
            if not engine.halve_pieces(phase.patch**2, phase.batch_size):
                if engine.runs_user_code:
                    raise RunError(f"Out of memory for {phase.batch_size} patches of {phase.patch} pixels.")
                raise RunError(f"Out of memory, even for one {phase.patch}-pixel patch at a time.")
            if state.tensors:
                engine.restore(recipe, state.tensors)

    def _train(
        self, engine: Engine, recipe: Recipe, dataset: Dataset, subset: str, state: TrainingState, terms: Terms
    ) -> dict[str, float]:
        """One epoch. Returns the means of its total loss and of its terms."""
        position = state.progress.position
        number, phase, epoch = phase_at(recipe, position)
        if position == 0:
            engine.start_phase(recipe, self.first_weights(recipe))
        elif epoch == 0:
            engine.start_phase(
                recipe, state.best_weights if state.progress.plateaued else scored_weights(state.tensors)
            )
        if terms.adversarial and position == recipe.discriminator_start:
            engine.start_discriminator(recipe.seed)

        plan = plan_epoch(dataset.store, dataset.rows(subset, "train"), recipe, number, epoch)
        batches = self.frames.batches(plan, phase.patch)
        if recipe.data.quarter_turns:
            batches = self.frames.turned(batches, plan_turns(recipe, number, epoch, plan))
        engine.start_epoch(recipe.loss)
        for step, batch in enumerate(batches):
            self._check()
            if self.cancel.is_set():
                raise CancelledError
            factor = lr_factor(recipe, phase, epoch + (step + 0.5) / len(plan))
            engine.train(batch, terms, factor * phase.lr, factor * recipe.discriminator.lr)
            if recipe.schedule.average:
                engine.update_average(average_decay(recipe, epoch * len(plan) + step))
        sums = engine.end_epoch(recipe.schedule.average > 0)
        return {name: sums[name] / len(plan) for name in ("total", *terms.names)}

    def _validate(self, engine: Engine, recipe: Recipe, held_out: list[Rows]) -> dict[str, float]:
        key, store = engine_key(recipe), self.frames.store
        self._validation_pixels.setdefault(key, 1 if engine.runs_user_code else self.hardware.piece_pixels)
        while True:
            hardware = replace(engine.hardware, piece_pixels=self._validation_pixels[key])
            with suppress(torch.OutOfMemoryError), seeded_globally(recipe.seed, 0, 0, Purpose.NOISE):
                return validation_scores(engine.generator, self.frames, held_out, hardware)
            if 2 * hardware.piece_pixels <= (store.heights * store.widths).min():
                raise RunError("Out of memory, even for one validation frame at a time.")
            self._validation_pixels[key] //= 2
            torch.cuda.empty_cache()


def _adversarial(recipe: Recipe, position: int) -> bool:
    return recipe.adversarial and position >= recipe.discriminator_start
