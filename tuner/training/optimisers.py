"""The optimisers. They work in place on flat buffers and read no value, so that a CUDA graph can hold their step."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from tuner.model.hardware import Hardware
from tuner.model.torch_internals import adam_step, lerp_each
from tuner.training.layout import Layout, Tensors
from tuner.training.orthogonal import orthogonalise


class Optimiser(Protocol):
    """Changes `weights` by `gradient`, both of which it was given when it was made."""

    state: Tensors
    """All that it remembers: numbers, or buffers laid out like the weights. Zeros are a fresh start."""

    def step(self, lr: Tensor) -> None:
        """Take one step."""


class Adam:
    """Adam with PyTorch's defaults."""

    def __init__(self, weights: Tensor, gradient: Tensor, layout: Layout, hardware: Hardware) -> None:
        self.state = _adam_state(weights)
        self._buffers = [[flat] for flat in (weights, gradient, self.state["exp_avg"], self.state["exp_avg_sq"])]

    def step(self, lr: Tensor) -> None:
        """Take one step."""
        adam_step(self._buffers, self.state["step"], lr)


class Muon:
    """Nesterov momentum, orthogonalised for each kernel. Biases and kernels with three channels use Adam."""

    MOMENTUM = 0.9
    STEP_SIZE = 0.2
    """The root mean square of a step, in learning rates. It is about Adam's, so the two take similar rates."""

    def __init__(self, weights: Tensor, gradient: Tensor, layout: Layout, hardware: Hardware) -> None:
        self.state = _adam_state(weights)
        self._hardware = hardware
        flats = weights, gradient, self.state["exp_avg"], self.state["exp_avg_sq"]
        self._others = [layout.others(flat) for flat in flats]
        by_side = defaultdict(list)
        for views in zip(*(layout.matrices(flat) for flat in flats[:3])):
            by_side[len(views[0])].append(views)
        # The costliest group goes first, so that the threads finish together.
        self._groups = [by_side[side] for side in sorted(by_side, reverse=True)]

    def step(self, lr: Tensor) -> None:
        """Take one step."""
        if self._others[0]:
            adam_step(self._others, self.state["step"], lr)
        list(self._hardware.map(lambda group: self._step_group(group, lr), self._groups))

    def _step_group(self, group: list[tuple[Tensor, ...]], lr: Tensor) -> None:
        weights, gradients, momenta = map(list, zip(*group))
        lerp_each(momenta, gradients, 1 - self.MOMENTUM)
        lerp_each(gradients, momenta, self.MOMENTUM)
        for weight, direction in zip(weights, orthogonalise(gradients, self._hardware.dtype)):
            weight.addcmul_(direction, lr, value=-self.STEP_SIZE * math.sqrt(weight.shape[1]))


OPTIMISERS: dict[str, Callable[[Tensor, Tensor, Layout, Hardware], Optimiser]] = {"adam": Adam, "muon": Muon}


def _adam_state(weights: Tensor) -> Tensors:
    return {
        "exp_avg": torch.zeros_like(weights),
        "exp_avg_sq": torch.zeros_like(weights),
        "step": weights.new_zeros(()),
    }
