"""Where a training stands, what comes next, and when it stops early."""

import math
from dataclasses import dataclass, replace

from tuner.config.recipe import Phase, Recipe


@dataclass(frozen=True)
class Progress:
    """What a training remembers of its scores."""

    position: int = 0
    """Epochs of both phases that are behind us, including any that a plateau in phase 1 skipped."""
    best_score: float = -math.inf
    best_epoch: int = 0
    last_gain: float = -math.inf
    """The score at the last gain of `min_delta`."""
    stale: int = 0
    plateaued: bool = False
    """The last epoch used up the patience."""

    def finished(self, recipe: Recipe) -> bool:
        """Whether no epoch is left."""
        return self.position >= recipe.epochs

    def after(self, recipe: Recipe, score: float) -> "Progress":
        """The progress once the next epoch has scored `score`."""
        epoch, stopping = self.position + 1, recipe.early_stopping
        new = replace(self, position=epoch, plateaued=False)
        if score > self.best_score:
            new = replace(new, best_score=score, best_epoch=epoch)
        if stopping is None:
            return new
        in_phase1 = epoch <= recipe.phase1.epochs
        if not in_phase1 and epoch <= recipe.discriminator_start:
            return replace(new, last_gain=new.best_score, stale=0)
        if score > self.last_gain + stopping.min_delta:
            return replace(new, last_gain=score, stale=0)
        stale = 1 if epoch == recipe.phase1.epochs + 1 else self.stale + 1
        if stale < stopping.patience:
            return replace(new, stale=stale)
        return replace(new, position=recipe.phase1.epochs if in_phase1 else recipe.epochs, stale=0, plateaued=True)


def phase_at(recipe: Recipe, position: int) -> tuple[int, Phase, int]:
    """The number and settings of the phase that the next epoch belongs to, and its epochs so far."""
    if position < recipe.phase1.epochs:
        return 1, recipe.phase1, position
    return 2, recipe.phase2, position - recipe.phase1.epochs


def lr_factor(recipe: Recipe, phase: Phase, epochs: float) -> float:
    """The multiple of a phase's learning rates that holds after `epochs` of it."""
    done, warmup = epochs / phase.epochs, recipe.schedule.warmup
    ramp = min(1, done / warmup) if warmup else 1
    if recipe.schedule.decay == "cosine":
        return ramp * (1 + math.cos(math.pi * max(0, done - warmup) / (1 - warmup))) / 2
    return ramp * math.pow(0.5, epochs // phase.halve_every)


def average_decay(recipe: Recipe, steps: int) -> float:
    """Early in a phase the average is short, so that it does not cling to the starting weights."""
    return min(recipe.schedule.average, (1 + steps) / (10 + steps))
