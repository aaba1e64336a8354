"""Reaching for a library's private name, in a way that fails loudly when an upgrade has removed it."""

from typing import Any

from tuner.system.errors import RunError


def private(owner: Any, name: str) -> Any:
    """An attribute that its library does not promise to keep."""
    if not hasattr(owner, name):
        raise RunError(
            f"This version of {getattr(owner, '__name__', owner)} has no {name}, which endo-tuner needs. "
            "Upgrade endo-tuner, or go back to an earlier version of that library."
        )
    return getattr(owner, name)


def replace_private(owner: Any, name: str, replacement: Any) -> None:
    """Replace such an attribute. A plain assignment would do nothing, silently, once the name had changed."""
    private(owner, name)
    setattr(owner, name, replacement)
