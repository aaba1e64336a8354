"""Where each of a network's parameters lies in a flat buffer."""

import itertools
from collections.abc import Mapping

import torch
from torch import Tensor

Tensors = dict[str, Tensor]

_ALIGNMENT = 64
_RGB = 3


class Layout:
    """Parameters lie in the order given, and kernels lie channels last unless told otherwise."""

    def __init__(self, shapes: Mapping[str, torch.Size], channels_last: bool = True) -> None:
        self._channels_last = channels_last
        sizes = (-(-shape.numel() // _ALIGNMENT) * _ALIGNMENT for shape in shapes.values())
        self.starts = [0, *itertools.accumulate(sizes)]
        """One for each parameter, and then the buffer's length."""
        self._shapes = dict(shapes)

    def named(self, flat: Tensor) -> Tensors:
        """A view of each parameter, in its own shape."""
        return {name: self.shaped(part, shape) for name, (part, shape) in zip(self._shapes, self._parts(flat))}

    def matrices(self, flat: Tensor) -> list[Tensor]:
        """Views of the kernels between hidden layers, as matrices that are at least as wide as they are tall."""
        views = (part.view(shape[0], -1) for part, shape in self._parts(flat) if _is_hidden_kernel(shape))
        return [view if view.shape[0] <= view.shape[1] else view.T for view in views]

    def others(self, flat: Tensor) -> list[Tensor]:
        """Flat views of all that is not among the `matrices`."""
        return [part for part, shape in self._parts(flat) if not _is_hidden_kernel(shape)]

    def shaped(self, part: Tensor, shape: torch.Size) -> Tensor:
        """A view of one parameter's stretch of a buffer."""
        if self._channels_last and len(shape) == 4:
            return part.view(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2)
        return part.view(shape)

    def flattened(self, tensor: Tensor) -> Tensor:
        """The reverse of `shaped`."""
        return (tensor.permute(0, 2, 3, 1) if self._channels_last and tensor.dim() == 4 else tensor).reshape(-1)

    def _parts(self, flat: Tensor) -> list[tuple[Tensor, torch.Size]]:
        places = zip(self.starts, self._shapes.values())
        return [(flat[start : start + shape.numel()], shape) for start, shape in places]


def _is_hidden_kernel(shape: torch.Size) -> bool:
    return len(shape) > 1 and min(shape[:2]) > _RGB
