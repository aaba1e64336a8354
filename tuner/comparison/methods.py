"""The things that can be compared: anything that gives an output for each test pair."""

import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from torch.utils.flop_counter import FlopCounterMode

from tuner.config.plugins import Plugins
from tuner.data.dataset import Dataset
from tuner.data.images import Pixels
from tuner.data.pair import Pair
from tuner.inference.model import Model, read_model, trained_generator
from tuner.model.hardware import Hardware

_FRAMES_TO_TIME = 24


class Method(Hashable, Protocol):
    """One run of one way to correct frames."""

    def outputs(self, dataset: Dataset, pairs: Sequence[Pair]) -> Iterator[Pixels]:
        """The corrected frames, in order and one by one."""


@dataclass(frozen=True)
class Cost:
    """What a model takes to correct frames of one size."""

    parameters: int
    flops: int
    """For one frame. A product and its sum count as two."""
    frames_per_second: float
    width: int
    height: int


def inputs_of(dataset: Dataset, pairs: Sequence[Pair]) -> Iterator[Pixels]:
    """The faulty frames."""
    return (dataset.image(pair.input_digest) for pair in pairs)


class Uncorrected:
    """Hands on its input."""

    def outputs(self, dataset: Dataset, pairs: Sequence[Pair]) -> Iterator[Pixels]:
        """The inputs."""
        return inputs_of(dataset, pairs)


@dataclass(frozen=True)
class Trained:
    """A model folder. It is loaded only while it is used, so that many entries need the memory of one."""

    folder: Path
    plugins: Plugins
    hardware: Hardware

    def outputs(self, dataset: Dataset, pairs: Sequence[Pair]) -> Iterator[Pixels]:
        """What `enhance` would write."""
        return self._model().correct_all(inputs_of(dataset, pairs))

    def cost(self, frame: Pixels) -> Cost:
        """Measured on copies of one frame, with no files read or written."""
        (height, width, _), model = frame.shape, self._model()
        plain = trained_generator(*read_model(self.folder, self.plugins), self.plugins)
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            plain(torch.zeros(1, 3, height, width))
        for count in (2 * self.hardware.threads, _FRAMES_TO_TIME):  # The first round warms up.
            start = time.perf_counter()
            for _ in model.correct_all([frame] * count):
                pass
        speed = _FRAMES_TO_TIME / (time.perf_counter() - start)
        return Cost(sum(each.numel() for each in plain.parameters()), counter.get_total_flops(), speed, width, height)

    def _model(self) -> Model:
        return Model(*read_model(self.folder, self.plugins), self.hardware, self.plugins)
