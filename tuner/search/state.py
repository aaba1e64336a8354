"""The state of a sweep, as the policy sees it."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import cached_property

from tuner.search.dimensions import contains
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
    Plan,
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
from tuner.training.epoch import Epoch

MAX_DEATHS = 3
MAX_RETRIES = 2
MAX_LOSSES = 8


@dataclass(eq=False)
class Trial:
    """One candidate recipe, and all that has happened to it."""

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
        self.shared = self.birth.inherited[-1].position if self.birth.inherited else 0
        for epoch in self.birth.inherited:
            self._append(epoch)

    @cached_property
    def params(self) -> Params:
        """The settings in which it may differ from its study's base, with any that joined the search later."""
        return {**{key: self.problem.reference[key] for key in self.problem.dimensions}, **self.birth.params}

    @cached_property
    def outside(self) -> frozenset[str]:
        """The searched settings whose values lie outside their present ranges."""
        return frozenset(key for key, each in self.problem.dimensions.items() if not contains(each, self.params[key]))

    @cached_property
    def timeline(self) -> Timeline:
        """The course of its training."""
        return self.problem.timeline(self.params)

    @property
    def end(self) -> int:
        """Its position once it is complete."""
        return self.problem.rungs[-1] if self.problem.rungs else self.timeline.end

    @property
    def position(self) -> int:
        """The epochs behind it, with any that early stopping skipped."""
        return self.history[-1].position if self.history else 0

    @property
    def score(self) -> float:
        """Its best epoch's."""
        return self.best.score if self.best else float("-inf")

    @property
    def pending(self) -> bool:
        """It has epochs to train that are agreed already."""
        return self.short_of(self.until) and not self.superseded

    @property
    def diverged(self) -> bool:
        """Its loss or its score stopped being a number."""
        return self.failure is not None and self.failure.diverged

    @property
    def can_be_revived(self) -> bool:
        """It has failed, but only divergence counts against a recipe."""
        return self.failure is not None and not self.diverged and not self.superseded

    @property
    def complete(self) -> bool:
        """It has trained to its end."""
        return not self.failure and self.position >= self.end

    @property
    def paused(self) -> bool:
        """It waits at a rung."""
        return not self.failure and self.until <= self.position < self.end

    @property
    def is_reference(self) -> bool:
        """It is the recipe to beat: a search's base, or the first of some fixed recipes."""
        return self.number == 0

    @property
    def has_its_own_best(self) -> bool:
        """Its best epoch is not one that it shares with another trial."""
        return self.best is not None and self.best.epoch > self.shared

    def best_score_until(self, epoch: int) -> float:
        """The best score of its first epochs."""
        return max((each.score for each in self.history if each.epoch <= epoch), default=0)

    def short_of(self, position: int) -> bool:
        """Whether it can train, and has yet to reach a position."""
        return not self.failure and self.position < position

    def epoch_at(self, position: int) -> Epoch | None:
        """The epoch that brought it to a position, if one did."""
        return next((epoch for epoch in reversed(self.history) if epoch.position == position), None)

    def apply(self, event: TrialEvent) -> None:
        """Take in an event of this trial."""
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
    """The trials of one subset."""

    name: str
    problem: Problem
    trials: list[Trial] = field(default_factory=list)
    closed_under: Limits | None = None
    held_plan: Plan | None = None
    """The finals that were settled on when the search last closed."""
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
    def plan(self) -> Plan:
        """The finals that count."""
        return self.held_plan or self.problem.plan

    @property
    def looks(self) -> int:
        """How many champions have been scored on the test split."""
        return len(set(self.champions))

    @property
    def busy(self) -> bool:
        """Some trial has epochs to train that are agreed."""
        return any(trial.pending for trial in self.trials)

    @property
    def searched(self) -> list[Trial]:
        """The trials that count against the limit, which is all but the finals' reruns."""
        return [trial for trial in self.trials if trial.birth.role != "final"]

    @property
    def reference(self) -> Trial:
        """The recipe to beat. It is always the first to start."""
        return self.trials[0]

    @property
    def challengers(self) -> list[Trial]:
        """The other trials of the search."""
        return self.searched[1:]

    @property
    def reruns(self) -> list[Trial]:
        """The finals' trainings on fresh seeds that count."""
        return [trial for trial in self.trials if trial.birth.role == "final" and not trial.superseded]

    def having(self, *roles: str) -> list[Trial]:
        """The trials with one of these roles."""
        return [trial for trial in self.trials if trial.birth.role in roles]

    def ranked(self, rung: int) -> list[Trial]:
        """The trials that compete at a rung, best first."""
        rivals = (t for t in self.trials if rung in t.at_rung and not t.failure and t.birth.role != "final")
        return sorted(rivals, key=lambda trial: -trial.at_rung[rung])

    def add(self, birth: Birth, until: int) -> Trial:
        """Create the next trial."""
        self.trials.append(Trial(len(self.trials), birth, self.problem, until))
        return self.trials[-1]


@dataclass(eq=False)
class SweepState:
    """The studies, and the limits that they share."""

    studies: dict[str, Study]
    limits: Limits = field(default_factory=Limits)
    halted: str | None = None

    @property
    def seconds(self) -> float:
        """The worker time spent."""
        return sum(study.seconds for study in self.studies.values())

    @property
    def out_of_budget(self) -> bool:
        """Whether all the worker time is spent."""
        return self.limits.seconds is not None and self.seconds >= self.limits.seconds

    def is_closed(self, study: Study) -> bool:
        """Whether a study's search is over, under the present limits."""
        return study.closed_under == self.limits

    def apply(self, study: Study, event: Event) -> None:
        """Take in an event of one study."""
        match event:
            case Limited():
                self.limits = event.limits
            case Closed():
                study.closed_under, study.held_plan = event.limits, event.plan or study.problem.plan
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
                    study.recent[study.problem.usual_timeline.stage_of(event.epoch.epoch)].append(
                        (trial, event.epoch.seconds)
                    )
                    if trial.birth.role != "final" and (not study.gains or event.epoch.score > study.gains[-1][1]):
                        study.gains.append((study.seconds, event.epoch.score))
                elif isinstance(event, Scored) and event.as_champion:
                    study.champions.append(trial)
