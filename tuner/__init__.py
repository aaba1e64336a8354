"""Hyperparameter search for endoscopic exposure correction. docs/python.md describes these names."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tuner.system.platforms import require_posix

__version__ = "0.4.0"

if TYPE_CHECKING:
    from tuner.api.comparing import compare
    from tuner.api.models import evaluate, train, train_seeds
    from tuner.api.sweeps import Sweep, open_sweep, run_sweep
    from tuner.config.recipe import Recipe
    from tuner.config.recipe_file import load_recipe
    from tuner.inference.model import Model, load_model
    from tuner.system.errors import InputError, RunError
    from tuner.system.stopping import Stopped

__all__ = [
    "InputError",
    "Model",
    "Recipe",
    "RunError",
    "Stopped",
    "Sweep",
    "compare",
    "evaluate",
    "load_model",
    "load_recipe",
    "open_sweep",
    "run_sweep",
    "train",
    "train_seeds",
]

_HOMES = {
    "InputError": "system.errors",
    "RunError": "system.errors",
    "Stopped": "system.stopping",
    "train": "api.models",
    "train_seeds": "api.models",
    "evaluate": "api.models",
    "compare": "api.comparing",
    "Recipe": "config.recipe",
    "load_recipe": "config.recipe_file",
    "Model": "inference.model",
    "load_model": "inference.model",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `tuner --help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'tuner' has no attribute {name!r}")
    if not (home := _HOMES.get(name, "api.sweeps")).startswith("system."):
        require_posix()
    return getattr(import_module(f"tuner.{home}"), name)
