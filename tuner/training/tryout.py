"""Trying a recipe's own code and starting weights on one batch, before anything starts."""

from pathlib import Path

import torch

from tuner.config.plugins import Plugins, UserCodeError
from tuner.config.recipe import Recipe
from tuner.model.generator import Prediction
from tuner.model.hardware import Hardware
from tuner.model.user_network import DEFAULT_MULTIPLE
from tuner.model.user_terms import user_term
from tuner.system.errors import InputError
from tuner.training.engine import Engine
from tuner.training.first_weights import initial_weights
from tuner.training.randomness import Purpose, seeded_globally
from tuner.training.step import Terms

_FRAME = 131, 165
"""Padded to the default multiple, these sides are odd multiples of it, so a network that needs more shows it."""


def try_out(recipe: Recipe, plugins: Plugins, copies: Path | None = None) -> None:
    """Refuse a recipe whose network, loss terms or start do not work."""
    try:
        weights = initial_weights(recipe, plugins, copies)
    except UserCodeError as error:
        raise InputError(str(error)) from None
    if not recipe.user_names:
        return
    hardware, where, advice = Hardware.detect(), "its first batch", ""
    try:
        with plugins.blamed(InputError), seeded_globally(recipe.seed, 0, 0, Purpose.NOISE):
            engine = Engine(recipe, hardware, plugins=plugins)
            engine.start_phase(recipe, weights)
            engine.start_epoch(recipe.loss)
            shape = min(2, recipe.phase1.batch_size), 2, recipe.phase1.patch, recipe.phase1.patch, 3
            batch = torch.randint(256, shape, dtype=torch.uint8).to(hardware.device)
            engine.train(batch, Terms.of(recipe.loss, adversarial=False), recipe.phase1.lr, 0)
            engine.end_epoch(averaged=False)
            engine.snapshot(averaged=False, adversarial=False)
            for name in recipe.user_terms:
                _require_a_gradient(name, plugins, recipe.phase1.patch, hardware.device)
            where = f"a frame of {_FRAME[1]} × {_FRAME[0]}"
            advice = f"\nIts sides were padded to a multiple of {recipe.model.multiple or DEFAULT_MULTIPLE}. "
            advice += "If the network needs another, set model.multiple."
            with torch.no_grad():
                engine.generator(torch.rand(1, 3, *_FRAME).to(hardware.device))
    except UserCodeError as error:
        # A login node or a cluster's head may lack the GPU that the workers will have.
        if hardware.is_gpu or not any(word in str(error.__cause__) for word in ("CUDA", "NVIDIA")):
            raise InputError(f"The recipe with {recipe.model.name} failed on {where}. {error}{advice}") from None


def _require_a_gradient(name: str, plugins: Plugins, side: int, device: torch.device) -> None:
    """A term that always lacks one would silently do nothing. On some batches, a masked term may."""
    output, target = torch.rand(2, 2, 3, side, side, device=device)
    if not user_term(name, plugins, device)(Prediction(output.clone().requires_grad_()), target).requires_grad:
        raise UserCodeError(f"The loss term {name} has no gradient with respect to the output.")
