"""The record of one finished epoch, which is all that passes from a training to whoever runs it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Epoch:
    """One finished epoch, as a journal or a model's history keeps it."""

    epoch: int
    """Counted from 1, through both phases."""
    position: int
    """Where the training stands afterwards: beyond `epoch` if it stopped a phase early."""
    score: float
    loss: float = 0
    seconds: float = 0
    checkpoint: str | None = None
    """The file to go on from. A finished training has none."""
    weights: str = ""
    """The file with the best weights up to here."""
