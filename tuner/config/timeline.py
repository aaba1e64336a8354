"""The one table of when each setting first takes effect, from which forks know what they may share."""

from collections.abc import Hashable
from enum import IntEnum

from tuner.config.recipe import Recipe


class Onset(IntEnum):
    """The points of a training at which a setting can first take effect."""

    PHASE1 = 0
    PHASE2 = 1
    DISCRIMINATOR = 2


_LATE = {"phase2.": Onset.PHASE2, "loss.delta": Onset.DISCRIMINATOR, "discriminator.": Onset.DISCRIMINATOR}


def first_effect(setting: str) -> Onset:
    """When a setting first matters."""
    return next((stage for prefix, stage in _LATE.items() if setting.startswith(prefix)), Onset.PHASE1)


def stage_starts(recipe: Recipe) -> tuple[int, int, int]:
    """Epochs that are complete when each stage begins."""
    return 0, recipe.phase1.epochs, recipe.discriminator_start


def stages(recipe: Recipe) -> tuple[tuple[int, Hashable], ...]:
    """Each stage's start, with the settings that first matter there."""
    settings: list[list[object]] = [[] for _ in Onset]
    for name, value in recipe.settings().items():
        settings[first_effect(name)].append((name, value))
    return tuple(zip(stage_starts(recipe), map(tuple, settings)))


def unused_settings(recipe: Recipe, best_epoch: int) -> str | None:
    """A sentence for the user when the kept weights date from before some settings took effect."""
    if recipe.phase2.epochs and best_epoch <= recipe.phase1.epochs:
        return f"The best epoch ({best_epoch}) is in phase 1, so the phase 2 and discriminator settings had no effect."
    if recipe.adversarial and best_epoch <= recipe.discriminator_start:
        return (
            f"The best epoch ({best_epoch}) came before the discriminator started, "
            "so loss.delta and the discriminator settings had no effect."
        )
    return None
