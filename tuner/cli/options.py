"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from tuner.config.duration import parse_duration

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
SUBSET = click.Choice(["over", "under", "combined"], case_sensitive=False)


class Duration(click.ParamType[float]):
    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class FileOrBuiltin(click.ParamType[str]):
    def __init__(self, kind: str) -> None:
        self.name = kind

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        from tuner.config.recipe_file import builtin_names

        names = [CompletionItem(name) for name in builtin_names(self.name) if name.startswith(incomplete)]
        return names or [CompletionItem(incomplete, type="file")]


def _complete_setting(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from tuner.config.recipe import SETTING_NAMES

    return [f"{name}=" for name in SETTING_NAMES if name.startswith(incomplete)]


folder = click.argument("folder", metavar="DIR", type=PATH)
data = click.option("--data", required=True, type=PATH, help="A folder of pairs, or a CSV manifest.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
output = click.option("-o", "--output", type=click.Path(path_type=Path, dir_okay=False), help="Write to this file.")
time_limit = click.option("--time-limit", type=Duration(), help="Wall clock for this one call, such as 4h.")
assignments = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    shell_complete=_complete_setting,
    help="Change a setting of the recipe, such as phase1.epochs=10. Repeatable.",
)


def run(command: F) -> F:
    for option in (
        click.option("--address", metavar="HOST:PORT", help="Run on this Ray cluster, not on this machine alone."),
        click.option(
            "--gpus-per-worker", type=float, help="0.5 puts two workers on a GPU, and 0 uses CPUs. [default: 1]"
        ),
        click.option("--workers", type=int, help="Jobs at once. [default: one a GPU, or else one a core]"),
        time_limit,
        click.option("--budget", type=Duration(), help="Worker time over the sweep's life, such as 12h."),
        click.option("--trials", type=click.IntRange(1, 100_000), help="Trials for each study, over the sweep's life."),
    ):
        command = option(command)
    return command
