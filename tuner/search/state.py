"""The state of a sweep, as the policy sees it."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import cached_property

from tuner.epoch import Epoch
from tuner.search.events import (
    Birth,
    Closed,
    Died,
    Event,
    Failed,
    Halted,
    Limited,
    Limits,
    Lost,
    Params,
    Promoted,
    Retried,
    Revived,
    Scored,
    Trained,
    TrialEvent,
    Upgraded,
    Worked,
)
from tuner.search.problem import Problem, Timeline

MAX_DEATHS = 3
MAX_RETRIES = 2
MAX_LOSSES = 8


@dataclass(eq=False)
class Trial:
    number: int
    birth: Birth
    problem: Problem
    until: int
    """The position up to which the policy has agreed to train it."""
    history: list[Epoch] = field(default_factory=list)
    best: Epoch | None = None
    at_rung: dict[int, float] = field(default_factory=dict)
    """The best score since the previous rung, for each rung that it reached by its own epochs."""
    shared: int = 0
    """The position up to which its history is that of another trial."""
    epochs: int = 0
    seconds: float = 0
    failure: Failed | None = None
    deaths: int = 0
    retries: int = 0
    losses: int = 0
    furthest: int = 0
    """The highest position that it ever had. Lost files do not lower it."""
    superseded: bool = False
    """It is a rerun that an earlier version trained, and a later one trains the finals again."""
    hardware: dict[str, str | int] = field(default_factory=dict)
    test: Scored | None = None
    running: bool = False
    """Known to the driver alone. It is never recorded, so after a restart nothing is running."""

    def __post_init__(self) -> None:
        if self.birth.role == "reference":
            self.until = self.end
        self.shared = self.birth.inherited[-1].position if self.birth.inherited else 0
        for epoch in self.birth.inherited:
            self._append(epoch)

    @property
    def params(self) -> Params:
        return self.birth.params

    @cached_property
    def timeline(self) -> Timeline:
        return self.problem.timeline(self.params)

    @property
    def end(self) -> int:
        return self.problem.rungs[-1] if self.problem.rungs else self.timeline.end

    @property
    def position(self) -> int:
        return self.history[-1].position if self.history else 0

    @property
    def score(self) -> float:
        return self.best.score if self.best else float("-inf")

    @property
    def pending(self) -> bool:
        """It has epochs to train that are agreed already."""
        return self.short_of(self.until) and not self.superseded

    @property
    def diverged(self) -> bool:
        return self.failure is not None and self.failure.diverged

    @property
    def can_be_revived(self) -> bool:
        """It has failed, but only divergence counts against a recipe."""
        return self.failure is not None and not self.diverged and not self.superseded

    @property
    def complete(self) -> bool:
        return not self.failure and self.position >= self.end

    @property
    def paused(self) -> bool:
        return not self.failure and self.until <= self.position < self.end

    @property
    def rests(self) -> bool:
        """The reference stops at each rung, though the rest of its epochs are agreed."""
        return self.birth.role == "reference" and self.pending and self.position in self.at_rung

    def short_of(self, position: int) -> bool:
        return not self.failure and self.position < position

    def epoch_at(self, position: int) -> Epoch | None:
        return next((epoch for epoch in reversed(self.history) if epoch.position == position), None)

    def apply(self, event: TrialEvent) -> None:
        match event:
            case Promoted():
                self.until = event.until
            case Trained(epoch=epoch):
                self._append(epoch)
                self.epochs, self.seconds = self.epochs + 1, self.seconds + epoch.seconds
                self.deaths = self.retries = 0
            case Retried():
                self.retries, self.seconds = self.retries + 1, self.seconds + event.seconds
            case Worked():
                self.hardware = event.hardware
            case Failed():
                self.failure, self.seconds = event, self.seconds + event.seconds
            case Died():
                self.deaths += 1
                if self.deaths >= MAX_DEATHS:
                    self.failure = Failed(
                        self.number, f"Its worker died {MAX_DEATHS} times without finishing an epoch."
                    )
            case Lost():
                self.until, self.losses = max(self.until, self.position), self.losses + 1
                self.history, self.best, self.at_rung, self.test = [], None, {}, None
                if self.losses >= MAX_LOSSES:
                    self.failure = Failed(self.number, f"Its checkpoint could not be read back, {MAX_LOSSES} times.")
            case Scored():
                self.test, self.seconds = event, self.seconds + event.seconds
                self.deaths = self.retries = 0

    def _append(self, epoch: Epoch) -> None:
        before = self.position
        self.history.append(epoch)
        self.furthest = max(self.furthest, epoch.position)
        if epoch.score > self.score:
            self.best = epoch
        passed = [rung for rung in self.problem.rungs if max(before, self.shared) < rung <= epoch.position]
        if passed:
            since = max([self.shared, *(rung for rung in self.problem.rungs if rung <= before)])
            self.at_rung.update(dict.fromkeys(passed, max(e.score for e in self.history if e.epoch > since)))


@dataclass(eq=False)
class Study:
    name: str
    problem: Problem
    trials: list[Trial] = field(default_factory=list)
    closed_under: Limits | None = None
    finals_version: str | None = None
    """The version of endo-tuner that trained the reruns. Those before 0.4.0 did not record it."""
    epochs: int = 0
    seconds: float = 0
    champions: list[Trial] = field(default_factory=list)
    """Every trial that has been scored on the test split as the champion. There is more than one after extensions."""
    gains: list[tuple[float, float]] = field(default_factory=list)
    """The worker time spent and the score, whenever the search beat its best so far."""
    recent: dict[int, deque[tuple[Trial, float]]] = field(default_factory=lambda: defaultdict(lambda: deque(maxlen=31)))
    """For each stage, the seconds of its latest epochs."""

    @property
    def looks(self) -> int:
        return len(set(self.champions))

    @property
    def busy(self) -> bool:
        return any(trial.pending for trial in self.trials)

    @property
    def searched(self) -> list[Trial]:
        """The trials that count against the limit, which is all but the finals' reruns."""
        return [trial for trial in self.trials if trial.birth.role != "final"]

    @property
    def reruns(self) -> list[Trial]:
        """The finals' trainings on fresh seeds that count."""
        return [trial for trial in self.trials if trial.birth.role == "final" and not trial.superseded]

    def having(self, *roles: str) -> list[Trial]:
        return [trial for trial in self.trials if trial.birth.role in roles]

    def ranked(self, rung: int) -> list[Trial]:
        """The trials that compete at a rung, best first."""
        rivals = (t for t in self.trials if rung in t.at_rung and not t.failure and t.birth.role != "final")
        return sorted(rivals, key=lambda trial: -trial.at_rung[rung])

    def add(self, birth: Birth, until: int) -> Trial:
        self.trials.append(Trial(len(self.trials), birth, self.problem, until))
        return self.trials[-1]


@dataclass(eq=False)
class State:
    studies: dict[str, Study]
    limits: Limits = field(default_factory=Limits)
    halted: str | None = None

    @property
    def seconds(self) -> float:
        return sum(study.seconds for study in self.studies.values())

    @property
    def out_of_budget(self) -> bool:
        return self.limits.seconds is not None and self.seconds >= self.limits.seconds

    def is_closed(self, study: Study) -> bool:
        return study.closed_under == self.limits

    def apply(self, study: Study, event: Event) -> None:
        match event:
            case Limited():
                self.limits = event.limits
            case Closed():
                study.closed_under = event.limits
            case Halted():
                self.halted = event.reason
            case Revived():
                if study is next(iter(self.studies.values())):  # Halts are recorded there, and studies replay in turn.
                    self.halted = None
                for trial in study.trials:
                    trial.retries = 0
                    if trial.can_be_revived:
                        trial.failure, trial.deaths, trial.losses, study.closed_under = None, 0, 0, None
            case Upgraded():
                study.finals_version = event.version
                for trial in study.trials[: event.trials]:
                    trial.superseded = trial.birth.role == "final"
            case _:
                trial = study.trials[event.trial]
                epochs, seconds = trial.epochs, trial.seconds
                trial.apply(event)
                study.epochs += trial.epochs - epochs
                study.seconds += trial.seconds - seconds
                if isinstance(event, Trained):
                    study.recent[trial.timeline.stage_of(event.epoch.epoch)].append((trial, event.epoch.seconds))
                    if trial.birth.role != "final" and (not study.gains or event.epoch.score > study.gains[-1][1]):
                        study.gains.append((study.seconds, event.epoch.score))
                elif isinstance(event, Scored) and event.as_champion:
                    study.champions.append(trial)
