"""The one place where plain layers and operators give way to the forms that suit the hardware."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from tuner.model import compact, lmspec, losses, pixels, ssim, unet
from tuner.model.fast import layers
from tuner.model.fast import pixels as fast_pixels
from tuner.model.fast import ssim as fast_ssim
from tuner.model.generator import Generator
from tuner.model.hardware import Hardware
from tuner.model.user_network import UserNetwork

N = TypeVar("N", bound=nn.Module)
Forms = dict[type[nn.Module], type[nn.Module]]


@dataclass(frozen=True)
class Operators:
    """The per-pixel work around a network. The defaults are the plain forms."""

    to_bytes: Callable[[Tensor], Tensor] = pixels.to_bytes
    fidelity_loss: Callable[[Tensor, Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor, Tensor]] = (
        losses.fidelity_loss
    )
    gaussian_ssim: Callable[[Tensor, Tensor], Tensor] = ssim.gaussian_ssim


# torch makes one pass over memory for each operator, which on a CPU costs as much as a small network does.
CPU_OPERATORS = Operators(fast_pixels.to_bytes, fast_ssim.fidelity_loss, fast_ssim.gaussian_ssim)
CPU_LAYERS: Forms = {
    unet.Convolutions: layers.FusedConvolutions,
    unet.Upsampling: layers.PointwiseUpsampling,
    lmspec.Enlargement: layers.SummedEnlargement,
    compact.Blocks: layers.CompiledBlocks,
    compact.ToneCurve: layers.CompiledToneCurve,
}
GPU_LAYERS: Forms = {nn.Conv2d: layers.PaddedConvolution, lmspec.Enlargement: layers.SummedEnlargement}


def operators_for(hardware: Hardware) -> Operators:
    """The fastest operators on this hardware."""
    return Operators() if hardware.is_gpu else CPU_OPERATORS


def accelerated(network: N, hardware: Hardware) -> N:
    """Move a plain network to the hardware, and give it the precision and the layers that are fastest there."""
    network.to(hardware.device)
    if isinstance(network, UserNetwork):
        network.choose_fast_settings(hardware.device, hardware.dtype)
        return network
    if isinstance(network, Generator):
        for part in network.castable_parts():
            part.to(dtype=hardware.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    else:
        network.to(hardware.dtype)
    forms = GPU_LAYERS if hardware.is_gpu else CPU_LAYERS
    for layer in network.modules():
        layer.__class__ = forms.get(type(layer), type(layer))
    return network
