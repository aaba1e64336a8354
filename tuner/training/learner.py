"""A network's float32 weights with their Adam, and the copy of the weights that it computes with."""

import itertools
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]

_ALIGNMENT = 64


def _in_memory_order(tensor: Tensor) -> Tensor:
    """Flattened as a channels-last weight is laid out."""
    return (tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor).reshape(-1)


class Learner:
    """All weights lie in one buffer, so that a cast, an update or an average is one kernel and not hundreds.

    Casting once a step gives the same numbers as autocast, which casts for every layer and every piece.
    Every tensor keeps its address for life, as CUDA graphs require.
    """

    def __init__(self, network: nn.Module) -> None:
        """`network` has its device and its precisions already. Its parameters become views of our buffers."""
        self.parameters = sorted(network.parameters(), key=lambda parameter: parameter.element_size())
        names = {parameter: name for name, parameter in network.named_parameters()}
        sizes = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in self.parameters]
        starts = [0, *itertools.accumulate(sizes)]
        self._places = {names[p]: (start, p.shape) for p, start in zip(self.parameters, starts)}
        device = self.parameters[0].device

        self.weights = torch.zeros(starts[-1], device=device)
        self._gradient = torch.zeros_like(self.weights)
        self._by_precision: list[tuple[slice, slice, Tensor, Tensor, list[Tensor]]] = []
        for dtype, group in itertools.groupby(enumerate(self.parameters), lambda pair: pair[1].dtype):
            indices = [index for index, _ in group]
            span = slice(starts[indices[0]], starts[indices[-1] + 1])
            working, staged = torch.zeros(2, span.stop - span.start, dtype=dtype, device=device).unbind()
            parts = []
            for index in indices:
                parameter, start = self.parameters[index], starts[index] - span.start
                parameter.data = _view(working, start, parameter.shape)
                parts.append(staged[start : start + parameter.numel()])
            self._by_precision.append((slice(indices[0], indices[-1] + 1), span, working, staged, parts))

        self.lr = torch.zeros((), device=device)
        self.moments = {name: torch.zeros_like(self.weights) for name in ("exp_avg", "exp_avg_sq")}
        self.moments["step"] = torch.zeros((), device=device)

    def named(self, flat: Tensor) -> Tensors:
        """Views of a buffer that is laid out like `weights`."""
        return {name: _view(flat, start, shape) for name, (start, shape) in self._places.items()}

    def fill(self, flat: Tensor, tensors: Mapping[str, Tensor]) -> None:
        host = torch.zeros(flat.shape)
        for name, view in self.named(host).items():
            view.copy_(tensors[name])
        flat.copy_(host)

    def restart(self, weights: Mapping[str, Tensor]) -> None:
        """Start from `weights` with a fresh Adam."""
        self.fill(self.weights, weights)
        for moment in self.moments.values():
            moment.zero_()

    def compute_with(self, flat: Tensor) -> None:
        for _, span, working, _, _ in self._by_precision:
            working.copy_(flat[span])

    def add_gradients(self, gradients: Sequence[Tensor], *, first: bool) -> None:
        """`gradients` follow `parameters`. The first of a step replace what was there."""
        for indices, span, _, staged, parts in self._by_precision:
            torch._foreach_copy_(parts, [_in_memory_order(gradient) for gradient in gradients[indices]])
            (self._gradient[span].copy_ if first else self._gradient[span].add_)(staged)

    def update(self) -> None:
        """A step of `torch.optim.Adam(fused=True)`, whose wrapper would cost each worker a second of imports."""
        mean, square, step = self.moments.values()
        state: tuple[list[Tensor], ...] = [self.weights], [self._gradient], [mean], [square], [], [step.add_(1)]
        torch._fused_adam_(
            *state, lr=self.lr, beta1=0.9, beta2=0.999, weight_decay=0, eps=1e-8, amsgrad=False, maximize=False
        )
        self.compute_with(self.weights)


def _view(flat: Tensor, start: int, shape: torch.Size) -> Tensor:
    part = flat[start : start + shape.numel()]
    return part.view(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2) if len(shape) == 4 else part.view(shape)
