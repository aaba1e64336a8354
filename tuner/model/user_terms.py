"""Users' own terms of the loss."""

import torch
from torch import Tensor, nn

from tuner.config.plugins import Plugins, UserCodeError
from tuner.config.recipe import BUILTIN_EXTRAS
from tuner.model.generator import Prediction
from tuner.model.losses import Term
from tuner.model.user_network import PASSING_ERRORS


def user_term(name: str, plugins: Plugins, device: torch.device) -> Term:
    """A plug-in's function `(output, target)`, or its module or class with such a `forward`. It is never trained."""
    function = plugins.find(name, "loss term", BUILTIN_EXTRAS)
    with plugins.blamed(*PASSING_ERRORS):
        if isinstance(function, type) and issubclass(function, nn.Module):
            function = function()
        if isinstance(function, nn.Module):
            function.to(device).eval().requires_grad_(False)

    def term(prediction: Prediction, target: Tensor) -> Tensor:
        with plugins.blamed(*PASSING_ERRORS):
            value = function(prediction.image, target)
        if not isinstance(value, Tensor) or value.numel() != 1:
            found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            raise UserCodeError(f"The loss term {name} should return a tensor with one number, but returned {found}.")
        return value.reshape(()).float()

    return term
