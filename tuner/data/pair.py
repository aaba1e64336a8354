"""A faulty frame and its well-exposed target."""

from dataclasses import dataclass
from typing import Literal

Fault = Literal["over", "under"]
Split = Literal["train", "validation", "test"]
FAULTS: tuple[Fault, ...] = ("over", "under")
SPLITS: tuple[Split, ...] = ("train", "validation", "test")


@dataclass(frozen=True, slots=True)
class Listed:
    """A pair as a folder or a manifest lists it. Paths are relative to the data's folder."""

    input: str
    target: str
    fault: Fault | None
    split: Split | None
    group: str | None = None


@dataclass(frozen=True, slots=True)
class Pair:
    """A pair that has been read, checked and given its place."""

    input: str
    target: str
    fault: Fault
    split: Split
    input_digest: str
    target_digest: str
    family: str
    """Pairs that share a frame or a group have the same family, and are never parted by a split taken here."""

    @property
    def content(self) -> tuple[str, ...]:
        """All that a training depends on. File names are not part of it."""
        return self.fault, self.split, self.target_digest, self.input_digest


def faults_of(subset: str) -> tuple[Fault, ...]:
    return tuple(fault for fault in FAULTS if subset in (fault, "combined"))
