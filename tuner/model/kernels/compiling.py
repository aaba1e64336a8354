"""How kernels are compiled and fed."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray
from torch import Tensor

F = TypeVar("F", bound=Callable[..., Any])
Array = NDArray[Any]


def kernel(function: F) -> F:
    """Sums may be reordered, always in the same way. Infinities and NaNs pass through, so divergence shows."""
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})(function)
    with suppress(RuntimeError):  # In a read-only container there is nowhere to keep the machine code.
        compiled.enable_caching()
    return cast(F, compiled)


def array(x: Tensor) -> Array:
    return x.detach().contiguous().numpy()
