"""The record of one finished epoch, which is all that passes from a training to whoever runs it."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Epoch:
    """One finished epoch, as a journal or a model's history keeps it."""

    epoch: int
    """Counted from 1, through both phases."""
    position: int
    """Where the training stands afterwards: beyond `epoch` if it stopped a phase early."""
    score: float
    """On validation, in the recipe's objective."""
    loss: float = 0
    seconds: float = 0
    checkpoint: str | None = None
    """The file to go on from. A finished training has none."""
    weights: str = ""
    """The file with the best weights up to here."""
    validation: dict[str, float] = field(default_factory=dict)
    """By measure. Before format 3 it is empty, and the score is SSIM."""
    terms: dict[str, float] = field(default_factory=dict)
    """The mean of each term of the loss before it is weighted, by the name of its weight."""

    @property
    def ssim(self) -> float:
        """On validation."""
        return self.validation.get("ssim", self.score)
