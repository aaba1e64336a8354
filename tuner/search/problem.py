"""All that the search knows about what it is tuning."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from optuna.distributions import BaseDistribution

from tuner.search.events import Params, Plan


@dataclass(frozen=True)
class Stage:
    """A stretch of a training, at whose start some settings first take effect."""

    start: int
    """Epochs that are complete when the stage begins."""
    settings: Hashable
    """Whatever first takes effect in this stage."""
    work: float = 1
    """The expected cost of one of its epochs, in any unit."""


@dataclass(frozen=True)
class Timeline:
    """The course of one training."""

    stages: tuple[Stage, ...]
    end: int
    has_adversary: bool = False

    def shared_with(self, other: "Timeline") -> int:
        """For how many epochs the two trainings are the same."""
        for ours, theirs in zip(self.stages, other.stages):
            if (ours.start, ours.settings) != (theirs.start, theirs.settings):
                return min(ours.start, theirs.start)
        return self.end

    @property
    def fork_points(self) -> list[int]:
        """The positions at which another trial can branch off."""
        return [stage.start for stage in self.stages if 0 < stage.start < self.end]

    def stage_of(self, epoch: int) -> int:
        """The index of the stage that an epoch belongs to."""
        return sum(stage.start < epoch for stage in self.stages) - 1

    def epochs_by_stage(self, start: int, stop: int) -> list[int]:
        """How many of the epochs between two positions lie in each stage."""
        ends = [*(stage.start for stage in self.stages[1:]), self.end]
        return [max(0, min(stop, end) - max(start, stage.start)) for stage, end in zip(self.stages, ends)]


@dataclass(frozen=True)
class Problem:
    """One study. A trial's parameters are the settings in which it may differ from the study's base."""

    timeline: Callable[[Params], Timeline]
    reference: Params
    dimensions: Mapping[str, BaseDistribution] = field(default_factory=dict)
    rungs: tuple[int, ...] = ()
    """Ascending. The last one is the end of the training."""
    late: frozenset[str] = frozenset()
    """The dimensions that take no effect before the first fork point."""
    fixed: Mapping[str, Params] = field(default_factory=dict)
    """In place of dimensions: named trials, which all run to their end. The first is the reference."""
    without_adversary: Params | None = None
    """What turns the discriminator off, if trials can have one."""
    finalists: int = 1
    final_seeds: int = 0
    seed: int = 0
    objective: str = "ssim"
    """The name of the measure that scores are in."""
    test_work: float = 0
    """The size of the test split, in the unit of `Stage.work`."""
    by_hand: Sequence[Params] = ()
    """Trials that the user has asked for. They start before any proposal, and then compete like the others."""
    findings: Sequence[tuple[Params, float]] = ()
    """Parameters that earlier sweeps tried, best first, each with its standing there."""

    @cached_property
    def usual_timeline(self) -> Timeline:
        """The reference's."""
        return self.timeline(self.reference)

    @property
    def plan(self) -> Plan:
        """The finals that the space asks for."""
        return Plan(self.finalists, self.final_seeds)

    @property
    def late_dimensions(self) -> dict[str, BaseDistribution]:
        """The dimensions in which a fork may differ from its parent."""
        return {key: dimension for key, dimension in self.dimensions.items() if key in self.late}


def default_rungs(epochs: int) -> tuple[int, ...]:
    """Rungs within a phase, when the space sets none."""
    first, second = max(1, round(0.06 * epochs)), max(3, round(0.18 * epochs))
    return tuple(rung for rung in (first, second) if 2 * rung <= epochs)
