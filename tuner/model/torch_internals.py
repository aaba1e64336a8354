"""Everything that leans on torch's private names. Importing this fails, with a message, if one has gone."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from tuner.system.internals import private, replace_private

copy_each = private(torch, "_foreach_copy_")
lerp_each = private(torch, "_foreach_lerp_")
multiply_each = private(torch, "_foreach_mul_")
convolution_gradients = private(torch.ops.aten, "convolution_backward").default
_fused_adam = private(torch, "_fused_adam_")


def adam_step(buffers: list[list[Tensor]], step: Tensor, lr: Tensor) -> None:
    """A step of `torch.optim.Adam(fused=True)`, on the weights, gradients, means and squares in `buffers`.

    That class would cost each worker a second of imports, and wants a counter and a `.grad` for every tensor.
    """
    steps = [step.add_(1)] * len(buffers[0])
    _fused_adam(
        *buffers, [], steps, lr=lr, beta1=0.9, beta2=0.999, weight_decay=0, eps=1e-8, amsgrad=False, maximize=False
    )


@cache
def can_fuse_activations(dtype: torch.dtype) -> bool:
    """Whether `activated_convolution` works on this CPU and with this torch. It is only a speed-up."""
    operators = torch.ops.mkldnn
    if not (torch.backends.mkldnn.is_available() and hasattr(operators, "_convolution_pointwise")):
        return False
    return dtype == torch.float32 or getattr(operators, "_is_mkldnn_bf16_supported", bool)()


def activated_convolution(x: Tensor, layer: nn.Conv2d, slope: float) -> Any:
    """A convolution and a leaky ReLU in one pass of oneDNN, without a gradient."""
    geometry = layer.padding, layer.stride, layer.dilation, layer.groups
    return torch.ops.mkldnn._convolution_pointwise(x, layer.weight, layer.bias, *geometry, "leaky_relu", [slope], "")


def allow_recompiling(times: int) -> None:
    """Let `torch.compile` keep this many shapes of one function."""
    replace_private(private(torch, "_dynamo").config, "recompile_limit", times)
