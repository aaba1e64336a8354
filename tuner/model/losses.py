"""The terms of L = α·L_pyr + β·L_rec + γ·L_ssim + δ·L_adv + colour·L_colour. Each is a mean."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from tuner.model.colour import to_lab
from tuner.model.generator import Prediction
from tuner.model.pyramid import enlarged_levels
from tuner.model.ssim import box_ssim

# The colour term's own rounding of CIELAB's matrix. Another would change the weights that a stored recipe gives.
_TO_XYZ = ((0.43395, 0.37622, 0.18983), (0.21267, 0.71516, 0.07217), (0.01776, 0.10948, 0.87276))


Term = Callable[[Prediction, Tensor], Tensor]
_CHARBONNIER_EPSILON = 1e-3


def fidelity_loss(output: Tensor, target: Tensor, beta: Tensor, gamma: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """β·L_rec + γ·L_ssim, and then the two terms themselves. Without `gamma`, L_ssim is not computed."""
    reconstruction = functional.l1_loss(output, target)
    if gamma is None:
        return beta * reconstruction, reconstruction, torch.zeros_like(reconstruction)
    structure = ssim_loss(output, target)
    return beta * reconstruction + gamma * structure, reconstruction, structure


def ssim_loss(output: Tensor, target: Tensor) -> Tensor:
    """L_ssim, from 0 for equal images to 1."""
    return (1 - box_ssim(output, target)) / 2


def pyramid_loss(prediction: Prediction, target: Tensor) -> Tensor:
    """L1 at the three coarse levels of the pyramid, the coarsest weighing most."""
    levels = zip((4, 2, 1), prediction.levels(), enlarged_levels(target), strict=True)
    return torch.stack([weight * functional.l1_loss(ours, theirs) for weight, ours, theirs in levels]).sum()


def colour_loss(prediction: Prediction, target: Tensor) -> Tensor:
    """The CIELAB hue difference, with a little of the chroma difference, over 4 × 4 blocks and divided by 100."""
    _, a1, b1 = to_lab(functional.avg_pool2d(prediction.image, 4), _TO_XYZ)
    _, a2, b2 = to_lab(functional.avg_pool2d(target, 4), _TO_XYZ)
    chroma = (a1 * a1 + b1 * b1 + 1e-2).sqrt() - (a2 * a2 + b2 * b2 + 1e-2).sqrt()
    return ((a1 - a2) ** 2 + (b1 - b2) ** 2 - 0.9 * chroma**2 + 1e-2).sqrt().mean() / 100


def charbonnier_loss(prediction: Prediction, target: Tensor) -> Tensor:
    """L1, rounded off near 0."""
    return ((prediction.image - target).square() + _CHARBONNIER_EPSILON**2).sqrt().mean()


def mse_loss(prediction: Prediction, target: Tensor) -> Tensor:
    """The error that PSNR measures."""
    return functional.mse_loss(prediction.image, target)


TERMS: dict[str, Term] = {
    "alpha": pyramid_loss,
    "colour": colour_loss,
    "extra.charbonnier": charbonnier_loss,
    "extra.mse": mse_loss,
}
"""The terms that are computed only if their weight is above 0, by that weight's name in a recipe's `loss`."""


def judged_real(logits: Tensor) -> Tensor:
    """−log sigmoid(D): L_adv on generated patches, and half of the discriminator's loss on real ones."""
    return functional.softplus(-logits).mean()


def judged_generated(logits: Tensor) -> Tensor:
    """The other half of the discriminator's loss."""
    return functional.softplus(logits).mean()
