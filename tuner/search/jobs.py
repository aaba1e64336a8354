"""What the policy asks a worker to do."""

from dataclasses import dataclass

from tuner.search.events import Birth, Plan


@dataclass(frozen=True)
class Train:
    """Train a trial until `until` epochs are behind it. With a `birth`, the trial is new."""

    study: str
    trial: int
    until: int
    birth: Birth | None = None


@dataclass(frozen=True)
class Score:
    """Score a trial's best weights on the test split."""

    study: str
    trial: int
    as_champion: bool


@dataclass(frozen=True)
class Close:
    """End a study's search. This needs no worker."""

    study: str
    plan: Plan


Job = Train | Score
