"""The one training loop: two phases, a discriminator that joins late, and early stopping."""

import math
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

import torch

from tuner.config.recipe import Recipe
from tuner.data.dataset import Dataset
from tuner.data.pair import faults_of
from tuner.data.store import Rows
from tuner.model.hardware import Hardware
from tuner.system.errors import DivergedError, RunError
from tuner.training.engine import Engine, scored_weights
from tuner.training.frames import Frames
from tuner.training.layout import Tensors
from tuner.training.patches import plan_epoch
from tuner.training.schedule import Progress, average_decay, lr_factor, phase_at
from tuner.training.step import Terms
from tuner.training.validation import validation_score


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
    ) -> None:
        """`check` is called before each step, and may raise to stop the training. `on_note` is for the user."""
        self._on_note = on_note
        self._check = check
        self.hardware = hardware
        self.cancel = threading.Event()
        self._dataset = dataset
        self.frames = Frames(dataset.store, hardware)
        self._engines: dict[str, Engine] = {}
        self._validation_pixels: dict[str, int] = {}

    def engine(self, recipe: Recipe) -> Engine:
        """The engine for a recipe's generator."""
        if recipe.model.name not in self._engines:
            self._engines[recipe.model.name] = Engine(recipe.model, self.hardware, self._on_note)
        return self._engines[recipe.model.name]

    def epochs(self, recipe: Recipe, subset: str, state: TrainingState, until: int) -> Iterator[FinishedEpoch]:
        """Train on from `state` until `until` epochs are behind us."""
        torch.set_num_threads(1)
        dataset, engine = self._dataset.with_extra_validation(recipe.data.extra_validation), self.engine(recipe)
        held_out = [dataset.rows(fault, "validation") for fault in faults_of(subset)]
        if state.tensors:
            engine.restore(recipe, state.tensors)
        while (position := state.progress.position) < min(until, recipe.epochs):
            phase = phase_at(recipe, position)[1]
            engine.use_shape((phase.patch, phase.batch_size, Terms.of(recipe.loss, _adversarial(recipe, position))))
            loss = None
            with suppress(torch.OutOfMemoryError):
                loss = self._train(engine, recipe, dataset, subset, state)
            if loss is None:  # Outside the handler, whose traceback holds on to the memory.
                self._make_room(engine, recipe, state)
                continue
            score = self._validate(engine, recipe, held_out)
            if not math.isfinite(loss + score):
                what = f"validation SSIM became {score}" if math.isfinite(loss) else f"loss became {loss}"
                raise DivergedError(f"The {what} in epoch {position + 1}.")
            progress = state.progress.after(recipe, score)
            tensors = engine.snapshot(recipe.schedule.average > 0, _adversarial(recipe, position))
            is_best = progress.best_epoch == position + 1
            state = TrainingState(progress, tensors, scored_weights(tensors) if is_best else state.best_weights)
            yield FinishedEpoch(position + 1, loss, score, state)

    def _train(self, engine: Engine, recipe: Recipe, dataset: Dataset, subset: str, state: TrainingState) -> float:
        position = state.progress.position
        number, phase, epoch = phase_at(recipe, position)
        if epoch == 0:
            engine.start_phase(
                recipe, state.best_weights if state.progress.plateaued else scored_weights(state.tensors)
            )
        terms = Terms.of(recipe.loss, _adversarial(recipe, position))
        if terms.adversarial and position == recipe.discriminator_start:
            engine.start_discriminator(recipe.seed)

        plan = plan_epoch(dataset.store, dataset.rows(subset, "train"), recipe, number, epoch)
        engine.start_epoch(recipe.loss)
        for step, batch in enumerate(self.frames.batches(plan, phase.patch)):
            self._check()
            if self.cancel.is_set():
                raise CancelledError
            factor = lr_factor(recipe, phase, epoch + (step + 0.5) / len(plan))
            engine.train(batch, terms, factor * phase.lr, factor * recipe.discriminator.lr)
            if recipe.schedule.average:
                engine.update_average(average_decay(recipe, epoch * len(plan) + step))
        return engine.end_epoch(recipe.schedule.average > 0) / len(plan)

    def _validate(self, engine: Engine, recipe: Recipe, held_out: list[Rows]) -> float:
        while True:
            pixels = self._validation_pixels.setdefault(recipe.model.name, self.hardware.piece_pixels)
            with suppress(torch.OutOfMemoryError):
                hardware = replace(self.hardware, piece_pixels=pixels)
                return validation_score(engine.generator, self.frames, held_out, hardware)
            store = self.frames.store
            if 2 * pixels <= (store.heights * store.widths).min():
                raise RunError("Out of memory, even for one validation frame at a time.")
            self._validation_pixels[recipe.model.name] //= 2
            torch.cuda.empty_cache()

    def _make_room(self, engine: Engine, recipe: Recipe, state: TrainingState) -> None:
        side = phase_at(recipe, state.progress.position)[1].patch
        if not engine.halve_pieces(side**2):
            raise RunError(f"Out of memory, even for one {side}-pixel patch at a time.")
        if state.tensors:
            engine.restore(recipe, state.tensors)


def _adversarial(recipe: Recipe, position: int) -> bool:
    return recipe.adversarial and position >= recipe.discriminator_start
