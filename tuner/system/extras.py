"""Telling users how to get an optional dependency."""

from importlib.util import find_spec

from tuner.system.errors import InputError


def require_extra(extra: str, *modules: str) -> None:
    """Refuse to go on unless an extra's modules are installed."""
    if not all(map(find_spec, modules)):
        raise InputError(f'This needs the {extra} extra. In the endo-tuner checkout, run: pip install ".[{extra}]"')
