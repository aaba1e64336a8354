"""The options of one call that runs a sweep. The command line, Python and SLURM jobs all take them from here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from tuner.config.duration import parse_duration
from tuner.system.errors import InputError, unknown

MAX_TRIALS = 100_000


@dataclass(frozen=True)
class Option:
    """How an option is read and described."""

    name: str
    parse: Callable[[str], Any]
    metavar: str
    help: str
    is_recorded: bool
    """The sweep remembers it, so that a later `resume` need not repeat it."""

    @property
    def flag(self) -> str:
        """Its name on the command line."""
        return "--" + self.name.replace("_", "-")


def _option(parse: Callable[[str], Any], metavar: str, help: str, *, is_recorded: bool = False) -> Any:
    return field(default=None, metadata={"parse": parse, "metavar": metavar, "help": help, "is_recorded": is_recorded})


@dataclass(frozen=True)
class RunOptions:
    """How to run a sweep. Times are in seconds, and None leaves a choice to the sweep or the hardware."""

    trials: int | None = _option(int, "N", "Trials for each study, over the sweep's life.", is_recorded=True)
    budget: float | None = _option(
        parse_duration, "TIME", "Worker time over the sweep's life, such as 12h.", is_recorded=True
    )
    time_limit: float | None = _option(parse_duration, "TIME", "Wall clock for this one call, such as 4h.")
    workers: int | None = _option(int, "N", "Jobs at once. [default: one a GPU, or else one a core]")
    gpus_per_worker: float | None = _option(
        float, "SHARE", "0.5 puts two workers on a GPU, and 0 uses CPUs. [default: 1]"
    )
    address: str | None = _option(str, "HOST:PORT", "Run on this Ray cluster, not on this machine alone.")

    def __post_init__(self) -> None:
        if self.trials is not None and not 1 <= self.trials <= MAX_TRIALS:
            raise InputError(f"--trials should be from 1 to {MAX_TRIALS:,}, but it is {self.trials}.")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers should be at least 1, but it is {self.workers}.")
        if self.gpus_per_worker is not None and not 0 <= self.gpus_per_worker <= 1:
            raise InputError(f"--gpus-per-worker should be from 0 to 1, but it is {self.gpus_per_worker:g}.")

    @classmethod
    def parsed(cls, given: Mapping[str, Any]) -> Self:
        """Read options as users give them, with times as texts such as `12h`."""
        values = {}
        for name, value in given.items():
            if name not in OPTIONS:
                raise InputError(unknown("option", name, OPTIONS))
            try:
                values[name] = None if value is None else OPTIONS[name].parse(str(value))
            except ValueError as error:
                problem = error if OPTIONS[name].parse is parse_duration else f"expected a number, but it is {value!r}"
                raise InputError(f"{OPTIONS[name].flag}: {problem}.") from None
        return cls(**values)

    def for_resume(self) -> list[str]:
        """The command line's arguments with which a `resume` runs as this call does."""
        arguments = []
        for option in OPTIONS.values():
            if (value := getattr(self, option.name)) is not None and not option.is_recorded:
                arguments.append(f"{option.flag}={value}" + ("s" if option.parse is parse_duration else ""))
        return arguments


OPTIONS = {each.name: Option(each.name, **each.metadata) for each in fields(RunOptions)}
