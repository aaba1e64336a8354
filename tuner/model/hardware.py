"""Choosing the fast path from the hardware at hand."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

import numba
import torch

from tuner.model.gpus import has_gpu
from tuner.system.errors import InputError
from tuner.system.limits import usable_cores
from tuner.system.pipeline import bounded_map

T = TypeVar("T")
R = TypeVar("R")

_PRECISIONS = {"bfloat16": torch.bfloat16, "float32": torch.float32}


@dataclass(frozen=True)
class Hardware:
    """Where a network computes, and how."""

    device: torch.device
    precision: str
    threads: int
    piece_pixels: int
    """A batch is processed in pieces of at most this many pixels, or one patch."""
    operator_threads: int = 1
    """The threads that torch itself uses within a piece."""

    @classmethod
    def detect(cls, threads: int | None = None) -> "Hardware":
        """A GPU if there is one, in bfloat16 if that is native."""
        if has_gpu():
            device, native = torch.device("cuda"), torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            features = torch.cpu.get_capabilities()
            device, native = torch.device("cpu"), bool(features.get("avx512_bf16") or features.get("amx_bf16"))
        precision = os.environ.get("TUNER_PRECISION") or ("bfloat16" if native else "float32")
        if precision not in _PRECISIONS:
            raise InputError(f"TUNER_PRECISION should be bfloat16 or float32, but it is {precision!r}.")
        _keep_freed_memory()
        return cls(device, precision, threads or min(usable_cores(), 16), 2**21 if device.type == "cuda" else 2**17)

    @property
    def is_gpu(self) -> bool:
        """Whether the device is a GPU."""
        return self.device.type == "cuda"

    @property
    def dtype(self) -> torch.dtype:
        """The precision, as torch names it."""
        return _PRECISIONS[self.precision]

    @property
    def pool(self) -> ThreadPoolExecutor:
        """The threads that work on a batch's pieces."""
        return _pool(self.threads)

    def for_user_code(self) -> "Hardware":
        """Users' code gets whole batches and one caller at a time, as in plain PyTorch, with the cores inside."""
        return replace(self, threads=1, operator_threads=self.threads, piece_pixels=2**40)

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The results in order, with an item to a thread on a CPU."""
        if self.is_gpu or self.threads == 1:
            return map(function, items)
        return bounded_map(self.pool, function, items, self.threads + 1)

    def describe(self) -> dict[str, str | int]:
        """What a bit-for-bit rerun has to match."""
        features = torch.cpu.get_capabilities()
        cpu = f"{features.get('cpu_name', platform.machine())} ({torch.backends.cpu.get_cpu_capability()})"
        return {
            "device": torch.cuda.get_device_name() if self.is_gpu else cpu,
            "precision": self.precision,
            "threads": self.threads * self.operator_threads,
            "piece_pixels": self.piece_pixels,
            "torch": str(torch.__version__),
            "numba": numba.__version__,
        }


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """On a CPU each thread takes a whole piece, so the sums inside a piece do not depend on the number of threads."""
    return ThreadPoolExecutor(threads, "piece", torch.set_num_threads, (1,))


def _keep_freed_memory() -> None:
    """glibc returns every large block to the kernel, which then has to zero it again for the next layer."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 2**30), (top_pad, 2**26), (mmap_threshold, 2**25)):
            ctypes.CDLL(None).mallopt(option, size)
