"""A faulty frame and its well-exposed target."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from tuner.system.files import digest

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
    """Pairs that share a frame, a group or a shot have one family, and are never parted by a split taken here."""
    look: str = ""
    """A signature of the target's pixels. Formats 1 and 2 have none."""

    @property
    def content(self) -> tuple[str, ...]:
        """All that a training depends on. File names are not part of it."""
        return self.fault, self.split, self.target_digest, self.input_digest


def fingerprint(pairs: Iterable[Pair]) -> str:
    """A checksum of the pairs' files, faults and splits."""
    return digest(str([pair.content for pair in pairs]).encode())


def seen_in_training(pairs: Iterable[Pair], subset: str) -> list[str]:
    """The checksum and the look of each target that a model of `subset` was trained or chosen on."""
    seen = (pair for pair in pairs if pair.split != "test" and pair.fault in faults_of(subset))
    return sorted({f"{pair.target_digest} {pair.look}".strip() for pair in seen})


def faults_of(subset: str) -> tuple[Fault, ...]:
    """The faults that a subset trains on."""
    return tuple(fault for fault in FAULTS if subset in (fault, "combined"))
