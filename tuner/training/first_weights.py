"""A training's first weights: drawn from its seed, or read from `model.start`."""

import pickle
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from tuner.config.plugins import NO_PLUGINS, Plugins
from tuner.config.recipe import Recipe
from tuner.model.discriminator import Discriminator
from tuner.model.networks import initial_generator
from tuner.model.start import start_file
from tuner.system.errors import InputError, listing
from tuner.training.layout import Tensors
from tuner.training.randomness import Purpose, seeded_globally

_WRAPPERS = ("params", "state_dict", "model_state_dict", "model", "params_ema")


def initial_weights(recipe: Recipe, plugins: Plugins = NO_PLUGINS, copies: Path | None = None) -> Tensors:
    """The generator's first weights. `copies` is where a sweep keeps the files that its recipes start from."""
    with seeded_globally(recipe.seed, 0, 0, Purpose.GENERATOR):
        drawn = initial_generator(recipe.model, plugins).owner_of_weights().state_dict()
    if recipe.model.start is None:
        return drawn
    given = _read(start_file(recipe.model, copies))
    # Weights from before torch 0.4.1, and some converted ones, lack batch norm's counter.
    given = {name: value for name, value in drawn.items() if name.endswith("num_batches_tracked")} | given
    for name, value in drawn.items():  # safetensors keeps only one name of tied weights.
        twins = (other for other in drawn if other in given and drawn[other].is_set_to(value))
        if name not in given and (twin := next(twins, None)):
            given[name] = given[twin]
    faults = {
        "lacks": drawn.keys() - given.keys(),
        "has a surplus": given.keys() - drawn.keys(),
        "has another shape for": {
            name for name in drawn.keys() & given.keys() if drawn[name].shape != given[name].shape
        },
    }
    if found := [f"it {fault} {listing(sorted(names), 3)}" for fault, names in faults.items() if names]:
        raise InputError(f"model.start: {recipe.model.start} does not fit {recipe.model.name}: {'; '.join(found)}.")
    return given


def initial_discriminator_weights(seed: int) -> Tensors:
    """The discriminator's first weights."""
    with seeded_globally(seed, 0, 0, Purpose.DISCRIMINATOR):
        return Discriminator().state_dict()


def _read(path: Path) -> Tensors:
    try:
        is_safetensors = path.suffix.lower() == ".safetensors"
        content: Any = (
            safetensors.torch.load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        )
    except (pickle.UnpicklingError, safetensors.SafetensorError, RuntimeError, EOFError, OSError, LookupError):
        raise InputError(
            f"model.start: {path} is damaged, or holds more than weights, which is never loaded since that could run "
            "code. Save the network's state_dict() alone."
        ) from None
    while isinstance(content, dict) and (inner := [content[k] for k in _WRAPPERS if isinstance(content.get(k), dict)]):
        content = inner[0]
    if not isinstance(content, dict) or not content or not all(map(torch.is_tensor, content.values())):
        raise InputError(f"model.start: {path} holds no weights, at its top or under {', '.join(_WRAPPERS)}.")
    for prefix in ("module.", "_orig_mod."):  # DataParallel and torch.compile add these.
        if all(name.startswith(prefix) for name in content):
            content = {name.removeprefix(prefix): value for name, value in content.items()}
    return dict(content)
