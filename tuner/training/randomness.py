"""Randomness is keyed by where it is used, never by what came before, so that a training can pause or fork."""

from contextlib import AbstractContextManager
from enum import IntEnum

import numpy as np

from tuner.model.seeding import global_seed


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


def seeded_globally(seed: int, phase: int, epoch: int, purpose: Purpose) -> AbstractContextManager[None]:
    """Key the global generators, which layers such as dropout use."""
    return global_seed(int(keyed(seed, phase, epoch, purpose).integers(2**63)))
