"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem

from tuner.config.duration import parse_duration
from tuner.config.run_options import OPTIONS

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
FILE = click.Path(path_type=Path, dir_okay=False)
SUBSET = click.Choice(["over", "under", "combined"], case_sensitive=False)


class Duration(click.ParamType[float]):
    """A length of time, such as `12h`."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        """To seconds."""
        try:
            return parse_duration(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


class FileOrBuiltin(click.ParamType[str]):
    """A recipe or a space, by its path or its built-in name."""

    def __init__(self, kind: str) -> None:
        self.name = kind

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        """Built-in names, or else files."""
        from tuner.config.recipe_file import builtin_names

        names = [CompletionItem(name) for name in builtin_names(self.name) if name.startswith(incomplete)]
        return names or [CompletionItem(incomplete, type="file")]


def _complete_setting(ctx: click.Context, param: click.Parameter, incomplete: str) -> list[str]:
    from tuner.config.recipe import SETTING_NAMES

    return [f"{name}=" for name in SETTING_NAMES if name.startswith(incomplete)]


def _parse_settings(ctx: click.Context, param: click.Parameter, assignments: tuple[str, ...]) -> dict[str, Any]:
    if ctx.resilient_parsing:  # The shell is completing a line.
        return {}
    from tuner.config.recipe_file import parse_assignments

    return parse_assignments(assignments)


folder = click.argument("folder", metavar="DIR", type=PATH)
data = click.option("--data", required=True, type=PATH, help="A folder of pairs, or a CSV manifest.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
output = click.option("-o", "--output", type=FILE, help="Write to this file.")
time_limit = click.option("--time-limit", type=Duration(), help="Wall clock for this one call, such as 4h.")
plugins = click.option(
    "--plugin",
    "plugins",
    multiple=True,
    metavar="FILE|MODULE",
    help="Your own networks and loss terms. Repeatable. [default: those in TUNER_PLUGINS]",
)
settings = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_settings,
    shell_complete=_complete_setting,
    help="Change a setting of the recipe, such as phase1.epochs=10. Repeatable.",
)


def run(command: F) -> F:
    """Add every option of a call that runs a sweep. `RunOptions.parsed` reads their values."""
    for option in reversed(OPTIONS.values()):
        command = click.option(option.flag, metavar=option.metavar, help=option.help)(command)
    return command
