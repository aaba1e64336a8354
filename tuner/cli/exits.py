"""One message and the right exit code, however a command ends."""

import errno
from typing import Any

import click

from tuner.errors import InputError, RunError
from tuner.stopping import Stop, Stopped


class Tuner(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with Stop().on_signals(at_once=True):
                return super().invoke(ctx)
        except Stopped as stop:
            error, message, code = stop, f"Stopped by {stop}.", stop.exit_code  # type: tuple[BaseException, str, int]
        except InputError as problem:
            error, message, code = problem, f"Error: {problem}", 2
        except RunError as failure:
            error, message, code = failure, f"Failed: {failure}", 1
        except OSError as failure:
            if failure.errno == errno.EPIPE:
                raise
            error, message, code = failure, f"Failed: {failure.filename or 'a file'}: {failure.strerror or failure}.", 1
        click.echo("\n".join([message, *getattr(error, "__notes__", [])]), err=True)
        ctx.exit(code)
