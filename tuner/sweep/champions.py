"""Reading the promoted models. This needs neither the journal nor Optuna."""

from pathlib import Path

from tuner.model.folder import CARD, RECIPE, WEIGHTS, SavedModel, read_card, read_verified_recipe
from tuner.model.start import start_file
from tuner.sweep.folder import SweepFolder
from tuner.system.errors import InputError
from tuner.system.lease import live_holder
from tuner.system.shell import command


def read_champions(folder: SweepFolder) -> dict[str, SavedModel]:
    """The champions that there are. One that is damaged is refused."""
    return {str(s): SavedModel.read(folder.champion(s)) for s in folder.space.studies if _has_champion(folder, s)}


def _has_champion(folder: SweepFolder, subset: str) -> bool:
    """A driver that is just writing its first champion has weights there, and no card yet."""
    model = folder.champion(subset)
    return (model / CARD).exists() or ((model / WEIGHTS).exists() and not live_holder(folder.path))


def absences(folder: SweepFolder) -> list[str]:
    """For each study without a champion, why it has none and what to do."""
    return [_absence(folder, subset) for subset in folder.space.studies if not _has_champion(folder, subset)]


def _absence(folder: SweepFolder, subset: str) -> str:
    if live_holder(folder.path):
        return f"The {subset} study has no champion yet."
    resume = command("resume", folder.path)
    return f"The {subset} study has no champion's folder. This restores it, or trains on until there is one: {resume}"


def exported_recipe(folder: SweepFolder, subset: str) -> str:
    """The text of the recipe that trained a champion."""
    if subset not in folder.space.studies:
        raise InputError(f"{folder.path} has no {subset} study. It has {', '.join(folder.space.studies)}.")
    if not _has_champion(folder, subset):
        raise InputError(_absence(folder, subset))
    model = folder.champion(subset)
    recipe = read_verified_recipe(model, read_card(model))
    if recipe.model.start and not Path(recipe.model.start).exists():  # The sweep's own copy stands in.
        copy = str(start_file(recipe.model, folder.starts))
        return recipe.changed({"model.start": copy, "model.start_checksum": recipe.model.start_checksum}).to_yaml()
    return (model / RECIPE).read_text(encoding="utf-8")
