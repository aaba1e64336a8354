"""Randomness is keyed by where it is used, never by what came before, so that a training can pause or fork."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np
import torch


class Purpose(IntEnum):
    """What random numbers are drawn for. Stored recipes depend on these values."""

    GENERATOR = 0
    DISCRIMINATOR = 1
    PATCHES = 2
    IDENTITY = 3
    TURNS = 4
    NOISE = 5


def keyed(seed: int, phase: int, epoch: int, purpose: Purpose) -> np.random.Generator:
    """The generator for one purpose in one epoch."""
    return np.random.default_rng([seed, phase, epoch, purpose])


@contextmanager
def seeded_globally(seed: int, phase: int, epoch: int, purpose: Purpose) -> Iterator[None]:
    """Key the global generators of torch, NumPy and Python, which layers such as dropout use, and then restore them."""
    number = int(keyed(seed, phase, epoch, purpose).integers(2**63))
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    python_state, numpy_state = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(number)
        if gpus:
            torch.cuda.manual_seed(number)
        random.seed(number)
        np.random.seed(number % 2**32)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
