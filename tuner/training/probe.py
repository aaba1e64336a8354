"""Timing a few steps of each kind, and a few validation frames."""

import time
from dataclasses import dataclass, replace

import torch

from tuner.config.recipe import Recipe
from tuner.data.dataset import Dataset
from tuner.training.loop import Trainer
from tuner.training.patches import plan_epoch
from tuner.training.step import Terms
from tuner.training.validation import validation_scores


@dataclass(frozen=True)
class Speeds:
    """How fast one kind of training runs here."""

    pixels: tuple[float, ...]
    """Patch pixels a second, data included: in phase 1, in phase 2, and with the discriminator."""
    frames: float
    """Validation frames a second."""


def probe(trainer: Trainer, recipe: Recipe, dataset: Dataset, subset: str, seconds: float = 1.5) -> Speeds:
    """Each kind of step is warmed up, and then timed for about `seconds`."""
    engine = trainer.engine(recipe)
    torch.set_num_threads(engine.hardware.operator_threads)
    engine.start_phase(recipe, trainer.first_weights(recipe))
    engine.start_discriminator(recipe.seed)

    def pixel_rate(number: int, adversarial: bool) -> float:
        phase, terms = (recipe.phase1, recipe.phase2)[number - 1], Terms.of(recipe.loss, adversarial)
        plan = plan_epoch(dataset.store, dataset.rows(subset, "train"), recipe, number, 0)

        def timed(steps: int) -> float:
            start = time.perf_counter()
            engine.start_epoch(recipe.loss)
            for batch in trainer.frames.batches(plan.take(range(steps), 0, mode="wrap"), phase.patch):
                engine.train(batch, terms, phase.lr, recipe.discriminator.lr)
            engine.end_epoch(averaged=False)
            return (time.perf_counter() - start) / steps

        timed(1)
        each = timed(1)
        return phase.batch_size * phase.patch**2 / (each if each > seconds else timed(int(seconds / each)))

    rates = [pixel_rate(1, adversarial=False)]
    if recipe.phase2.epochs:
        rates.append(pixel_rate(2, adversarial=False))
    if recipe.adversarial:
        rates.append(pixel_rate(2, adversarial=True))
    held_out = dataset.rows(subset, "validation")[: 16 if trainer.hardware.is_gpu else 4 * trainer.hardware.threads]
    hardware = replace(engine.hardware, piece_pixels=1) if engine.runs_user_code else trainer.hardware
    for _ in range(2):
        start = time.perf_counter()
        validation_scores(engine.generator, trainer.frames, [held_out], hardware)
    return Speeds(tuple(rates), len(held_out) / (time.perf_counter() - start))
