"""Where each of a network's parameters lies in a flat buffer."""

import itertools
from collections.abc import Mapping

import torch
from torch import Tensor

Tensors = dict[str, Tensor]

_ALIGNMENT = 64
_RGB = 3


class Layout:
    """Parameters lie in the order given, and kernels lie channels last."""

    def __init__(self, shapes: Mapping[str, torch.Size]) -> None:
        sizes = (-(-shape.numel() // _ALIGNMENT) * _ALIGNMENT for shape in shapes.values())
        self.starts = [0, *itertools.accumulate(sizes)]
        """One for each parameter, and then the buffer's length."""
        self._shapes = dict(shapes)

    def named(self, flat: Tensor) -> Tensors:
        """A view of each parameter, in its own shape."""
        return {name: shaped(part, shape) for name, (part, shape) in zip(self._shapes, self._parts(flat))}

    def matrices(self, flat: Tensor) -> list[Tensor]:
        """Views of the kernels between hidden layers, as matrices that are at least as wide as they are tall."""
        views = (part.view(shape[0], -1) for part, shape in self._parts(flat) if _is_hidden_kernel(shape))
        return [view if view.shape[0] <= view.shape[1] else view.T for view in views]

    def others(self, flat: Tensor) -> list[Tensor]:
        """Flat views of all that is not among the `matrices`."""
        return [part for part, shape in self._parts(flat) if not _is_hidden_kernel(shape)]

    def _parts(self, flat: Tensor) -> list[tuple[Tensor, torch.Size]]:
        places = zip(self.starts, self._shapes.values())
        return [(flat[start : start + shape.numel()], shape) for start, shape in places]


def shaped(part: Tensor, shape: torch.Size) -> Tensor:
    """A view of one parameter's stretch of a buffer."""
    return part.view(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2) if len(shape) == 4 else part.view(shape)


def flattened(tensor: Tensor) -> Tensor:
    """The reverse of `shaped`."""
    return (tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor).reshape(-1)


def _is_hidden_kernel(shape: torch.Size) -> bool:
    return len(shape) > 1 and min(shape[:2]) > _RGB
