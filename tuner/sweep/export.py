"""Recipes for final training, from a sweep's champions and trials."""

from pathlib import Path

from tuner.config.recipe import Recipe
from tuner.model.folder import RECIPE, read_card, read_verified_recipe
from tuner.model.start import start_file
from tuner.sweep.champions import absence, has_champion
from tuner.sweep.folder import SweepFolder
from tuner.system.errors import InputError


def champion_recipe(folder: SweepFolder, subset: str) -> str:
    """The text of the recipe that trained a champion."""
    _require_study(folder, subset)
    if not has_champion(folder, subset):
        raise InputError(absence(folder, subset))
    model = folder.champion(subset)
    recipe = read_verified_recipe(model, read_card(model))
    usable = _with_a_start_that_exists(recipe, folder)
    return (model / RECIPE).read_text(encoding="utf-8") if usable is recipe else usable.to_yaml()


def trial_recipe(folder: SweepFolder, subset: str, number: int) -> str:
    """The text of any trial's whole recipe, under a line on how far that trial got."""
    from tuner.sweep.journal import numbered_trial, read_state

    _require_study(folder, subset)
    trial = numbered_trial(read_state(folder).studies[subset], number)
    recipe = _with_a_start_that_exists(folder.recipe(subset, trial.params), folder)
    ending = "failed" if trial.failure else "was trained to its end" if trial.complete else "was not trained to its end"
    return f"# Trial {number} of the {subset} study, which {ending}.\n{recipe.to_yaml()}"


def _require_study(folder: SweepFolder, subset: str) -> None:
    if subset not in folder.space.studies:
        raise InputError(f"{folder.path} has no {subset} study. It has {', '.join(folder.space.studies)}.")


def _with_a_start_that_exists(recipe: Recipe, folder: SweepFolder) -> Recipe:
    """The sweep's own copy stands in for starting weights that have gone."""
    if not recipe.model.start or Path(recipe.model.start).exists():
        return recipe
    copy = str(start_file(recipe.model, folder.starts))
    return recipe.changed({"model.start": copy, "model.start_checksum": recipe.model.start_checksum})
