"""The version of the sweep folder and the model folder."""

from pathlib import Path

from tuner import __version__
from tuner.system.errors import InputError

FORMAT = 3
"""What an earlier format lacks has a default that stands for how it was written.

Format 2 added a recipe's `optimiser` and `phaseN.patches`. Format 3 added the checksums of `sweep.yaml` and of a
model's files, the version of the data's rules, each pair's look, the events `Retried` and `Upgraded`,
plug-ins with the settings that go with them, each epoch's validation measures and loss terms, a space's
`try`, findings and revisions, and the finals that a budget paid for.
"""


def require_known_format(found: object, path: Path) -> None:
    """Refuse a file that a later version wrote."""
    if not isinstance(found, int):
        raise InputError(f"{path} has no format version, so endo-tuner did not write it.")
    if found > FORMAT:
        raise InputError(
            f"{path} has format {found}, but endo-tuner {__version__} reads up to format {FORMAT}. Upgrade endo-tuner."
        )
