"""What can happen in a study. The journal is a list of these, and the state of a sweep is their sum."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tuner.training.epoch import Epoch

Params = Mapping[str, Any]
Role = Literal["reference", "proposal", "by hand", "fork", "control", "fixed", "final"]
TestScores = dict[str, dict[str, list[float]]]
"""By test set and then by measure, one number an image."""


@dataclass(frozen=True, slots=True)
class Birth:
    """All that is settled when a trial is created."""

    role: Role
    params: Params
    name: str | None = None
    origin: int | None = None
    """The trial that this one forks, controls or reruns."""
    inherited: tuple[Epoch, ...] = ()
    """Epochs that another trial has trained already, and that this one shares."""


@dataclass(frozen=True, slots=True)
class Limits:
    """What a search may use."""

    trials: int | None = None
    """For each study."""
    seconds: float | None = None
    """Worker time, for the whole sweep."""
    revision: int = 0
    """Of the space. Like a new limit, a new space reopens the search."""


@dataclass(frozen=True, slots=True)
class Plan:
    """How many challengers train again in the finals, and on how many fresh seeds."""

    finalists: int
    seeds: int


@dataclass(frozen=True, slots=True)
class Promoted:
    """A paused trial may train on, up to `until`."""

    trial: int
    until: int


@dataclass(frozen=True, slots=True)
class Trained:
    """A trial has finished an epoch."""

    trial: int
    epoch: Epoch


@dataclass(frozen=True, slots=True)
class Worked:
    """Says what hardware the trial's next epochs run on."""

    trial: int
    hardware: dict[str, str | int]


@dataclass(frozen=True, slots=True)
class Failed:
    """A trial cannot go on. Only if it diverged does that count against its recipe."""

    trial: int
    reason: str
    diverged: bool = False
    seconds: float = 0


@dataclass(frozen=True, slots=True)
class Retried:
    """A job failed for a cause that may pass, so it is done again from the trial's last epoch."""

    trial: int
    reason: str
    seconds: float = 0


@dataclass(frozen=True, slots=True)
class Died:
    """The worker ended in mid-job."""

    trial: int


@dataclass(frozen=True, slots=True)
class Lost:
    """The trial's files are missing or damaged, so it trains again from the start."""

    trial: int


@dataclass(frozen=True, slots=True)
class Scored:
    """A trial's best weights were scored on the test split."""

    trial: int
    scores: TestScores
    as_champion: bool = False
    seconds: float = 0


@dataclass(frozen=True, slots=True)
class Closed:
    """The search is over, unless the limits change. Only finals and scoring follow."""

    limits: Limits
    plan: Plan | None = None
    """The finals that the budget pays for. Before format 3 they were always the space's own."""


@dataclass(frozen=True, slots=True)
class Limited:
    """The user has set the limits."""

    limits: Limits


@dataclass(frozen=True, slots=True)
class Halted:
    """The sweep was stopped, since its trials keep failing."""

    reason: str


@dataclass(frozen=True, slots=True)
class Revived:
    """The sweep is resumed. Trials that failed for a reason other than their recipe get another chance."""


@dataclass(frozen=True, slots=True)
class Upgraded:
    """This version trains the finals from here on, so the reruns among the first `trials` trials no longer count."""

    version: str
    trials: int


TrialEvent = Promoted | Trained | Worked | Failed | Retried | Died | Lost | Scored
Event = TrialEvent | Closed | Limited | Halted | Revived | Upgraded
