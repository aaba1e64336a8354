"""Reading the promoted models. This needs neither the journal nor Optuna."""

from tuner.model.folder import CARD, WEIGHTS, SavedModel
from tuner.sweep.folder import SweepFolder
from tuner.system.lease import live_holder
from tuner.system.shell import command


def read_champions(folder: SweepFolder) -> dict[str, SavedModel]:
    """The champions that there are. One that is damaged is refused."""
    return {str(s): SavedModel.read(folder.champion(s)) for s in folder.space.studies if has_champion(folder, s)}


def has_champion(folder: SweepFolder, subset: str) -> bool:
    """A driver that is just writing its first champion has weights there, and no card yet."""
    model = folder.champion(subset)
    return (model / CARD).exists() or ((model / WEIGHTS).exists() and not live_holder(folder.path))


def absences(folder: SweepFolder) -> list[str]:
    """For each study without a champion, why it has none and what to do."""
    return [absence(folder, subset) for subset in folder.space.studies if not has_champion(folder, subset)]


def absence(folder: SweepFolder, subset: str) -> str:
    """Why a study has no champion, and what to do."""
    if live_holder(folder.path):
        return f"The {subset} study has no champion yet."
    resume = command("resume", folder.path)
    return f"The {subset} study has no champion's folder. This restores it, or trains on until there is one: {resume}"
