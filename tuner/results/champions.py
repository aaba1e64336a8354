"""Reading the promoted models. This needs neither the journal nor Optuna."""

from tuner.errors import InputError
from tuner.model.folder import CARD, RECIPE, SavedModel
from tuner.results.folder import SweepFolder


def read_champions(folder: SweepFolder) -> dict[str, SavedModel]:
    models = {str(subset): folder.champion(subset) for subset in folder.space.studies}
    return {subset: SavedModel.read(model) for subset, model in models.items() if (model / CARD).exists()}


def exported_recipe(folder: SweepFolder, subset: str) -> str:
    if subset not in folder.space.studies:
        raise InputError(f"{folder.path} has no {subset} study. It has {', '.join(folder.space.studies)}.")
    if not (folder.champion(subset) / CARD).exists():
        raise InputError(f"The {subset} study of {folder.path} has no champion yet.")
    return (folder.champion(subset) / RECIPE).read_text(encoding="utf-8")
