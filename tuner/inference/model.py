"""A trained model, ready to correct frames."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from tuner.config.recipe import Recipe
from tuner.data.images import MAX_PIXELS, Pixels
from tuner.model.fast.swap import accelerated, operators_for
from tuner.model.folder import read_card, read_verified_recipe, read_weights
from tuner.model.generator import Generator
from tuner.model.hardware import Hardware
from tuner.model.networks import build_generator
from tuner.model.pixels import to_float
from tuner.system.errors import InputError
from tuner.system.pipeline import bounded_map

_PIXELS_IN_FLIGHT = 2**23


class Model:
    """Call it on a height × width × 3 array of RGB bytes to get the corrected one."""

    def __init__(self, recipe: Recipe, weights: bytes, hardware: Hardware) -> None:
        self.recipe = recipe
        self.hardware = hardware
        generator = trained_generator(recipe, weights)
        self.generator = accelerated(generator, hardware)

    def __call__(self, image: Pixels) -> Pixels:
        """Correct one frame."""
        if not isinstance(image, np.ndarray) or image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            found = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
            raise InputError(f"A model takes a uint8 array of shape (height, width, 3), but got {found}.")
        if image.size > 3 * MAX_PIXELS:
            raise InputError("The image is larger than the limit of 100 megapixels.")
        if not self.hardware.is_gpu:
            torch.set_num_threads(self.hardware.threads)
        return self._correct([image])[0]

    def correct_all(self, images: Iterable[Pixels]) -> Iterator[Pixels]:
        """Correct many frames, in order: in batches on a GPU, and one to a core on a CPU."""
        for (height, width, _), alike in itertools.groupby(images, np.shape):
            at_once = max(1, _PIXELS_IN_FLIGHT // (height * width))
            if self.hardware.is_gpu:
                while batch := list(itertools.islice(alike, min(at_once, 16))):
                    yield from self._correct_in_parts(batch)
            elif at_once == 1:
                yield from map(self, alike)
            else:
                window = min(at_once, 2 * self.hardware.threads)
                yield from bounded_map(self.hardware.pool, lambda image: self._correct([image])[0], alike, window)

    def _correct_in_parts(self, images: list[Pixels]) -> list[Pixels]:
        with suppress(torch.OutOfMemoryError) if len(images) > 1 else nullcontext():
            return self._correct(images)
        half = len(images) // 2
        return self._correct_in_parts(images[:half]) + self._correct_in_parts(images[half:])

    def _correct(self, images: list[Pixels]) -> list[Pixels]:
        with torch.inference_mode():
            frames = torch.from_numpy(np.stack(images)).to(self.hardware.device)
            return list(operators_for(self.hardware).to_bytes(self.generator(to_float(frames))).cpu().numpy())


def trained_generator(recipe: Recipe, weights: bytes) -> Generator:
    """The recipe's plain network, with these weights."""
    with torch.device("meta"):
        generator = build_generator(recipe.model)
    try:
        generator.load_state_dict(safetensors.torch.load(weights), assign=True)
    except RuntimeError:
        raise InputError(f"The model's weights are not those of its recipe's {recipe.model.name} generator.") from None
    return generator.requires_grad_(False)


def load_model(folder: str | Path, hardware: Hardware | None = None) -> Model:
    """Open a champion's folder, or the output of `train`. No code from the folder is run."""
    folder = Path(folder)
    card = read_card(folder)
    return Model(read_verified_recipe(folder, card), read_weights(folder, card), hardware or Hardware.detect())
