"""The version of the sweep folder and the model folder."""

from pathlib import Path

from tuner import __version__
from tuner.errors import InputError

FORMAT = 2
"""Format 1 lacks a recipe's `optimiser` and `phaseN.patches`. Their defaults are what it trained with."""


def require_known_format(found: object, path: Path) -> None:
    if not isinstance(found, int):
        raise InputError(f"{path} has no format version, so endo-tuner did not write it.")
    if found > FORMAT:
        raise InputError(
            f"{path} has format {found}, but endo-tuner {__version__} reads up to format {FORMAT}. Upgrade endo-tuner."
        )
