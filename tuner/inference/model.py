"""A trained model, ready to correct frames."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from tuner.config.plugins import NO_PLUGINS, PluginName, Plugins
from tuner.config.recipe import Recipe
from tuner.data.images import MAX_PIXELS, Pixels
from tuner.model.fast.swap import accelerated, operators_for
from tuner.model.folder import read_card, read_verified_recipe, read_weights
from tuner.model.generator import Generator
from tuner.model.hardware import Hardware
from tuner.model.networks import CONSTRUCTION_SEED, build_generator
from tuner.model.pixels import to_float
from tuner.model.seeding import global_seed
from tuner.system.errors import InputError, listing
from tuner.system.limits import usable_memory
from tuner.system.pipeline import bounded_map

_PIXELS_IN_FLIGHT = 2**23
_BYTES_A_PIXEL = {"compact": 140, "lmspec": 550}
"""The most that was measured at the peak of correcting a frame on a CPU."""
_NEGLIGIBLE_BYTES = 2**27
_ALLOCATION_FAILURE = re.compile(r"can't allocate memory|bad_alloc|could not (create|execute) a primitive")
"""On a CPU, torch has no exception of its own for this."""


class TooLargeError(InputError):
    """A frame does not fit in memory."""

    def __init__(self, image: Pixels) -> None:
        super().__init__(f"A frame of {image.shape[1]} × {image.shape[0]} is too large for the memory that is free.")


class Model:
    """Call it on a height × width × 3 array of RGB bytes to get the corrected one."""

    def __init__(self, recipe: Recipe, weights: bytes, hardware: Hardware, plugins: Plugins = NO_PLUGINS) -> None:
        self.recipe = recipe
        self.hardware = hardware
        self._most_memory = 0
        generator = trained_generator(recipe, weights, plugins)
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
        return self._correct_one(image)

    def correct_all(self, images: Iterable[Pixels]) -> Iterator[Pixels]:
        """Correct many frames, in order: in batches on a GPU, and one to a core on a CPU."""
        for (height, width, _), alike in itertools.groupby(images, np.shape):
            at_once = max(1, min(_PIXELS_IN_FLIGHT // (height * width), self._frames_that_fit(height, width)))
            # A user's network may mix a batch's frames, or not be safe to call from two threads.
            if not self.recipe.model.is_builtin:
                yield from map(self, alike)
            elif self.hardware.is_gpu:
                while batch := list(itertools.islice(alike, min(at_once, 16))):
                    yield from self._correct_in_parts(batch)
            elif at_once == 1:
                yield from map(self, alike)
            else:
                window = min(at_once, 2 * self.hardware.threads)
                yield from bounded_map(self.hardware.pool, self._correct_one, alike, window)

    def _frames_that_fit(self, height: int, width: int) -> int:
        """A container's limit is enforced by killing the process, so it has to be foreseen."""
        each = _BYTES_A_PIXEL.get(self.recipe.model.name, 0) * height * width
        if self.hardware.is_gpu or each < _NEGLIGIBLE_BYTES:
            return _PIXELS_IN_FLIGHT
        # Memory that an earlier frame took stays with this process, and is used again.
        self._most_memory = max(self._most_memory, usable_memory())
        return self._most_memory // each

    def _correct_one(self, image: Pixels) -> Pixels:
        if not self._frames_that_fit(*image.shape[:2]):
            raise TooLargeError(image)
        try:
            return self._correct([image])[0]
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, MemoryError) or _ALLOCATION_FAILURE.search(str(error)):
                raise TooLargeError(image) from None
            raise

    def _correct_in_parts(self, images: list[Pixels]) -> list[Pixels]:
        with suppress(torch.OutOfMemoryError) if len(images) > 1 else nullcontext():
            return self._correct(images)
        half = len(images) // 2
        return self._correct_in_parts(images[:half]) + self._correct_in_parts(images[half:])

    def _correct(self, images: list[Pixels]) -> list[Pixels]:
        with torch.inference_mode():
            frames = torch.from_numpy(np.stack(images)).to(self.hardware.device)
            return list(operators_for(self.hardware).to_bytes(self.generator(to_float(frames))).cpu().numpy())


def trained_generator(recipe: Recipe, weights: bytes, plugins: Plugins) -> Generator:
    """The recipe's plain network, with these weights."""
    # A built-in network needs no first weights. A user's may have tensors that its `state_dict` leaves out.
    is_builtin = recipe.model.is_builtin
    with torch.device("meta") if is_builtin else global_seed(CONSTRUCTION_SEED):
        generator = build_generator(recipe.model, plugins)
    try:
        generator.owner_of_weights().load_state_dict(safetensors.torch.load(weights), assign=is_builtin)
    except RuntimeError:
        raise InputError(f"The model's weights are not those of its recipe's {recipe.model.name} generator.") from None
    return generator.requires_grad_(False).eval()


def read_model(folder: Path, plugins: Plugins) -> tuple[Recipe, bytes]:
    """A model folder's recipe and weights. It warns if the plug-in with its network has changed."""
    card = read_card(folder)
    recipe = read_verified_recipe(folder, card)
    network = {name: source for name, source in card.plugins.items() if name == recipe.model.name}
    if changed := plugins.changed_since(network):
        logging.getLogger("endo-tuner").warning(f"{listing(changed)} has changed since this model was trained.")
    return recipe, read_weights(folder, card)


def load_model(
    folder: str | Path, hardware: Hardware | None = None, *, plugins: Iterable[PluginName] | Plugins | None = None
) -> Model:
    """Open a champion's folder, or the output of `train`. No code is run but that of the `plugins`."""
    plugins = plugins if isinstance(plugins, Plugins) else Plugins.given(plugins)
    return Model(*read_model(Path(folder), plugins), hardware or Hardware.detect(), plugins)
