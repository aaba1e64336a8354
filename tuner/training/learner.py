"""A network's float32 weights with their optimiser, and the copy of the weights that it computes with."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from tuner.config.recipe import Optimisation
from tuner.model.hardware import Hardware
from tuner.model.torch_internals import copy_each, multiply_each
from tuner.system.errors import InputError
from tuner.training.layout import Layout, Tensors
from tuner.training.optimisers import OPTIMISERS, Optimiser


@dataclass(frozen=True)
class Rule:
    """Which operations an update has. Their amounts are tensors, so updates with one rule share a CUDA graph."""

    optimiser: str = "adam"
    decays: bool = False
    clips: bool = False


@dataclass(frozen=True)
class _Precision:
    """The parameters that compute in one precision."""

    indices: slice
    span: slice
    working: Tensor
    staged: Tensor
    staged_parts: list[Tensor]


class Learner:
    """All weights lie in one buffer, so that a cast, an update or an average is one kernel and not hundreds.

    Casting once a step gives the same numbers as autocast, which casts for every layer and every piece.
    Every tensor keeps its address for life, as CUDA graphs require.
    """

    def __init__(self, network: nn.Module, hardware: Hardware, channels_last: bool = True) -> None:
        """`network` has its device and its precisions already. Its parameters become views of our buffers."""
        self._network = network
        trained = ((name, parameter) for name, parameter in network.named_parameters() if parameter.requires_grad)
        named = dict(sorted(trained, key=lambda item: item[1].element_size()))
        if not named:
            raise InputError(f"{type(network).__name__} has no parameter to train.")
        self.parameters, self._trained_names = list(named.values()), set(named)
        self.layout = Layout({name: parameter.shape for name, parameter in named.items()}, channels_last)
        self.weights = torch.zeros(self.layout.starts[-1], device=hardware.device)
        self._gradient = torch.zeros_like(self.weights)
        self._matrices = self.layout.matrices(self.weights)
        groups = itertools.groupby(range(len(named)), lambda index: self.parameters[index].dtype)
        self._precisions = [self._adopt(list(indices), dtype) for dtype, indices in groups]

        self._hardware = hardware
        self._optimisers: dict[str, Optimiser] = {}
        self.lr, self._weight_decay, self._clip = (self.weights.new_zeros(()) for _ in range(3))
        self.use(Optimisation.model_validate({}))

    def _adopt(self, indices: list[int], dtype: torch.dtype) -> _Precision:
        starts = self.layout.starts
        span = slice(starts[indices[0]], starts[indices[-1] + 1])
        working, staged = self.weights.new_zeros(2, span.stop - span.start, dtype=dtype).unbind()
        parts = []
        for index in indices:
            parameter, start = self.parameters[index], starts[index] - span.start
            parameter.data = self.layout.shaped(working[start : start + parameter.numel()], parameter.shape)
            parts.append(staged[start : start + parameter.numel()])
        return _Precision(slice(indices[0], indices[-1] + 1), span, working, staged, parts)

    def use(self, settings: Optimisation) -> None:
        """Update by these settings from now on. The optimiser's state is stale until it is restarted or restored."""
        name = settings.name
        if name not in self._optimisers:
            self._optimisers[name] = OPTIMISERS[name](self.weights, self._gradient, self.layout, self._hardware)
        self.rule = Rule(name, settings.weight_decay > 0, settings.clip is not None)
        self._weight_decay.fill_(settings.weight_decay)
        self._clip.fill_(settings.clip or 0)

    @property
    def optimiser(self) -> Optimiser:
        """The optimiser in use."""
        return self._optimisers[self.rule.optimiser]

    def fill(self, flat: Tensor, tensors: Mapping[str, Tensor]) -> None:
        """Copy named tensors into a buffer that is laid out like the weights."""
        host = torch.zeros(flat.shape)
        for name, view in self.layout.named(host).items():
            view.copy_(tensors[name])
        flat.copy_(host)

    def restart(self, weights: Tensors) -> None:
        """Start from `weights` with a fresh optimiser."""
        self.fill(self.weights, weights)
        self.load_untrained(weights)
        for buffer in self.optimiser.state.values():
            buffer.zero_()

    def untrained(self) -> Tensors:
        """A copy, on the host, of the rest of the network's state: buffers, and frozen or tied parameters."""
        state = self._network.state_dict().items()
        return {name: value.to("cpu", copy=True) for name, value in state if name not in self._trained_names}

    def load_untrained(self, tensors: Tensors) -> None:
        """Take on the part of `tensors` that no optimiser changes."""
        if rest := {name: value for name, value in tensors.items() if name not in self._trained_names}:
            self._network.load_state_dict(rest, strict=False)

    def compute_with(self, flat: Tensor) -> None:
        """Let the network compute with the weights in this buffer."""
        for precision in self._precisions:
            precision.working.copy_(flat[precision.span])

    def add_gradients(self, gradients: Sequence[Tensor], *, first: bool) -> None:
        """`gradients` follow `parameters`. The first of a step replace what was there."""
        for precision in self._precisions:
            copy_each(precision.staged_parts, [self.layout.flattened(each) for each in gradients[precision.indices]])
            total = self._gradient[precision.span]
            (total.copy_ if first else total.add_)(precision.staged)

    def update(self) -> None:
        """Clip the gradient, decay the kernels, and take the optimiser's step."""
        if self.rule.clips:
            self._gradient.mul_((self._clip / self._gradient.norm()).clamp_(max=1))
        if self.rule.decays and self._matrices:
            multiply_each(self._matrices, 1 - self.lr * self._weight_decay)
        self.optimiser.step(self.lr)
        self.compute_with(self.weights)
