"""A backward pass that spare threads help with, to the same bits as one thread gives.

A batch too small to be cut into a piece for each thread would leave cores idle. But nothing in a backward pass waits
for the gradient of a convolution's weights, so other threads can compute those while the pass goes on.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tuner.model.torch_internals import convolution_gradients


@dataclass(frozen=True)
class _Deferred:
    parameters: tuple[Tensor, Tensor]
    compute: Callable[[], Sequence[Tensor]]
    future: Future[Sequence[Tensor]]


class SharedBackward(TorchFunctionMode):
    """Run one forward pass within this, and then call `gradients`."""

    def __init__(self, pool: Executor) -> None:
        super().__init__()
        self._pool = pool
        self._deferred: list[_Deferred] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args) == 7 and all(isinstance(each, nn.Parameter) for each in args[1:3]):
            return _Convolution.apply(self, *args)  # type: ignore[no-untyped-call]
        return func(*args, **kwargs or {})

    def defer(self, parameters: tuple[Tensor, Tensor], compute: Callable[[], Sequence[Tensor]]) -> None:
        """Offer the gradients of one convolution's weight and bias to the other threads."""
        self._deferred.append(_Deferred(parameters, compute, self._pool.submit(compute)))

    def gradients(self, outputs: Sequence[Tensor], parameters: Sequence[Tensor], pulls: Any = None) -> list[Tensor]:
        """As `torch.autograd.grad`, for a network that uses each convolution once."""
        found = dict(zip(parameters, torch.autograd.grad(outputs, parameters, pulls, allow_unused=True)))
        while self._deferred:  # From the back of the queue, this thread takes what no other has begun.
            last = self._deferred.pop()
            found.update(zip(last.parameters, last.compute() if last.future.cancel() else last.future.result()))
        return list(found.values())


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shared: SharedBackward, x: Tensor, weight: Tensor, bias: Tensor, *geometry: Any) -> Tensor:
        ctx.shared, ctx.parameters, ctx.geometry = shared, (weight, bias), geometry
        ctx.save_for_backward(x)
        return torch.conv2d(x, weight, bias, *geometry)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        (weight, bias), (stride, padding, dilation, groups) = ctx.parameters, ctx.geometry
        tensors = (tensor.detach() for tensor in (outer[0], ctx.saved_tensors[0], weight))
        geometry = bias.shape, stride, padding, dilation, False, (0, 0), groups
        wanted = partial(convolution_gradients, *tensors, *geometry)
        ctx.shared.defer(ctx.parameters, lambda: wanted((False, True, True))[1:])
        pull = wanted((True, False, False))[0] if ctx.needs_input_grad[1] else None
        return None, pull, *[None] * 6
