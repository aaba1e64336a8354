"""`training.json`: what a `train` folder is training, and its epochs so far. Reading it needs no torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from tuner.config.recipe import Recipe
from tuner.model.folder import HISTORY
from tuner.system.errors import InputError
from tuner.system.files import write_file
from tuner.system.formats import FORMAT, require_known_format
from tuner.training.epoch import Epoch


@dataclass(frozen=True)
class History:
    """One training, as far as it has got."""

    recipe: Recipe
    subset: str
    data: str
    """The data's fingerprint."""
    plugins: dict[str, dict[str, str]]
    epochs: list[Epoch]

    @classmethod
    def read(cls, folder: Path) -> "History":
        """A damaged file is refused."""
        path = folder / HISTORY
        try:
            record = json.loads(path.read_bytes())
            require_known_format(record.get("format"), path)
            recipe, epochs = Recipe.checked(record["recipe"], path), [Epoch(**epoch) for epoch in record["epochs"]]
            return cls(recipe, record["subset"], record["data"], record.get("plugins", {}), epochs)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(f"{path} is damaged. Restore it from a copy, or train into a new folder.") from None

    def write(self, folder: Path) -> None:
        """Replace the file."""
        content = {"format": FORMAT, "subset": self.subset, "data": self.data, "recipe": self.recipe.model_dump()}
        content |= {"plugins": self.plugins, "epochs": [asdict(epoch) for epoch in self.epochs]}
        write_file(folder / HISTORY, json.dumps(content))

    @property
    def best(self) -> Epoch | None:
        """The epoch whose weights are kept."""
        return max(self.epochs, key=lambda epoch: epoch.score, default=None)
