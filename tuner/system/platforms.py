"""Refusing a system that lacks the signals and the file locks that everything here relies on."""

import sys

from tuner.system.errors import InputError


def require_posix() -> None:
    """Linux and macOS have them."""
    if sys.platform == "win32":
        raise InputError("endo-tuner does not run on Windows itself. Run it in WSL, which `wsl --install` sets up.")
