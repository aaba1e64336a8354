"""One message and the right exit code, however a command ends."""

import io
import sys
from typing import Any

import click

from tuner.system.errors import InputError, RunError, described
from tuner.system.platforms import require_posix
from tuner.system.stopping import Stop, Stopped


class Tuner(click.Group):
    """The group of commands, which turns each kind of ending into its message and exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which users meet them."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command."""
        if isinstance(sys.stdout, io.TextIOWrapper):  # A file name need not be UTF-8.
            sys.stdout.reconfigure(errors="surrogateescape")
        try:
            require_posix()
            with Stop().on_signals(at_once=True):
                return super().invoke(ctx)
        except Stopped as stop:
            raise _exit(stop, f"Stopped by {stop}.", stop.exit_code) from None
        except InputError as error:
            raise _exit(error, f"Error: {error}", 2) from None
        except RunError as error:
            raise _exit(error, f"Failed: {error}", 1) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise _exit(error, f"Failed: {described(error)}", 1) from None


def _exit(error: BaseException, message: str, code: int) -> click.exceptions.Exit:
    click.echo("\n".join([message, *getattr(error, "__notes__", [])]), err=True)
    return click.exceptions.Exit(code)
