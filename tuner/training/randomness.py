"""Randomness is keyed by where it is used, never by what came before, so that a training can pause or fork."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    """What random numbers are drawn for. Stored recipes depend on these values."""

    GENERATOR = 0
    DISCRIMINATOR = 1
    PATCHES = 2
    IDENTITY = 3


def keyed(seed: int, phase: int, epoch: int, purpose: Purpose) -> np.random.Generator:
    """The generator for one purpose in one epoch."""
    return np.random.default_rng([seed, phase, epoch, purpose])
