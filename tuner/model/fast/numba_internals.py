"""Compiling a CPU's kernels. Everything that leans on Numba's private names is here."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core.caching import FunctionCache
from numpy.typing import NDArray
from torch import Tensor

from tuner import __version__
from tuner.system.files import cache_folder
from tuner.system.internals import private, replace_private

F = TypeVar("F", bound=Callable[..., Any])
Array = NDArray[Any]


def kernel(function: F) -> F:
    """Sums may be reordered, always in the same way. Infinities and NaNs pass through, so divergence shows."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})(function)
    with suppress(OSError, RuntimeError):  # With nowhere to keep the code, each process compiles it.
        replace_private(compiled, "_cache", _Cache(function, _folder_for_code()))
    return cast(F, compiled)


class _Cache(FunctionCache):
    """Numba's own would write beside the source, and stop the program at a damaged file or a full disk."""

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        for overridden in ("load_overload", "save_overload"):
            private(FunctionCache, overridden)
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = usual

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def _folder_for_code() -> Path:
    """Numba's files race when different code goes by one name, so each version and kind of CPU has its own folder."""
    folder = cache_folder() / f"kernels-{__version__}-{numba.__version__}-{get_host_cpu_name()}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    owners = {place.stat().st_uid for place in (folder, folder.parent)}
    if owners - {0, os.getuid()} or not os.access(folder, os.W_OK):
        raise PermissionError(f"{folder} is read-only, or another user could put code there.")
    return folder


def array(x: Tensor) -> Array:
    """A tensor as the array that a kernel takes."""
    return x.detach().contiguous().numpy()
