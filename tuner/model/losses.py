"""The terms of L = α·L_pyr + β·L_rec + γ·L_ssim + δ·L_adv + colour·L_colour. Each is a mean."""

import torch
from torch import Tensor
from torch.nn import functional

from tuner.model.colour import to_lab
from tuner.model.forms import on_cpu
from tuner.model.kernels import ssim as kernels
from tuner.model.pyramid import enlarged_levels
from tuner.model.ssim import box_ssim

# The colour term's own rounding of CIELAB's matrix. Another would change the weights that a stored recipe gives.
_TO_XYZ = ((0.43395, 0.37622, 0.18983), (0.21267, 0.71516, 0.07217), (0.01776, 0.10948, 0.87276))


def pyramid_loss(predictions: list[Tensor], target: Tensor) -> Tensor:
    levels = zip((4, 2, 1), predictions, enlarged_levels(target), strict=True)
    return torch.stack([weight * functional.l1_loss(ours, theirs) for weight, ours, theirs in levels]).sum()


def reconstruction_loss(output: Tensor, target: Tensor) -> Tensor:
    return functional.l1_loss(output, target)


def ssim_loss(output: Tensor, target: Tensor) -> Tensor:
    return (1 - box_ssim(output, target)) / 2


def fidelity_loss(output: Tensor, target: Tensor, beta: Tensor, gamma: Tensor) -> Tensor:
    """β·L_rec + γ·L_ssim."""
    if on_cpu(output):
        return kernels.fidelity_loss(output, target, beta.item(), gamma.item())
    return beta * reconstruction_loss(output, target) + gamma * ssim_loss(output, target)


def judged_real(logits: Tensor) -> Tensor:
    """−log sigmoid(D): L_adv on generated patches, and half of the discriminator's loss on real ones."""
    return functional.softplus(-logits).mean()


def judged_generated(logits: Tensor) -> Tensor:
    return functional.softplus(logits).mean()


def colour_loss(output: Tensor, target: Tensor) -> Tensor:
    """The CIELAB hue difference, with a little of the chroma difference, over 4 × 4 blocks and divided by 100."""
    (_, a1, b1), (_, a2, b2) = (to_lab(functional.avg_pool2d(image, 4), _TO_XYZ) for image in (output, target))
    chroma = (a1 * a1 + b1 * b1 + 1e-2).sqrt() - (a2 * a2 + b2 * b2 + 1e-2).sqrt()
    return ((a1 - a2) ** 2 + (b1 - b2) ** 2 - 0.9 * chroma**2 + 1e-2).sqrt().mean() / 100
