"""A user's own `nn.Module`, as a generator."""

import inspect
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch import Tensor, nn

from tuner.config.plugins import Plugins, UserCodeError
from tuner.config.recipe import BUILTIN_NETWORKS, Network
from tuner.model.generator import Generator, Prediction, has_fixed_size
from tuner.system.errors import InputError, listing

DEFAULT_MULTIPLE = 8
PASSING_ERRORS = (torch.OutOfMemoryError, torch.AcceleratorError)
"""These are the device's, and are dealt with as they are for any network."""


class UserNetwork(Generator):
    """Pads the input, runs the module, and picks the image from what it returns."""

    def __init__(self, settings: Network, plugins: Plugins) -> None:
        super().__init__()
        self.multiple = settings.multiple or DEFAULT_MULTIPLE
        self._name, self._output, self._plugins = settings.name, settings.output, plugins
        self._autocast: torch.dtype | None = None
        self._memory_format = torch.contiguous_format
        self.network = _constructed(settings, plugins).float()
        if complex_ones := [name for name, value in self.network.named_parameters() if value.is_complex()]:
            raise InputError(
                f"{settings.name} has complex parameters, which cannot be trained here: {listing(complex_ones, 3)}. "
                "Keep them as real pairs, and use torch.view_as_complex."
            )
        if any(map(nn.parameter.is_lazy, self.network.parameters())):  # They get their shapes from a first input.
            with torch.no_grad():
                self._run(self._sample(torch.device("cpu")))

    def owner_of_weights(self) -> nn.Module:
        """The user's module, so that the stored weights have its own names."""
        return self.network

    def initialise(self, identity_start: bool) -> None:
        """Its constructor has set the first weights."""

    def castable_parts(self) -> list[nn.Module]:
        """None, since only autocast knows which of its operators need float32."""
        return []

    def correct(self, image: Tensor) -> Prediction:
        """Run the module."""
        return Prediction(self._run(image).float().contiguous())

    def choose_fast_settings(self, device: torch.device, dtype: torch.dtype) -> None:
        """Use channels-last and autocast, each if the module works with it and still returns float32.

        An image in bfloat16 would have fewer levels than the frames do.
        """
        was_training = self.training
        for autocast in (dtype, None) if dtype != torch.float32 else (None,):
            for memory_format in (torch.channels_last, torch.contiguous_format):
                self._autocast, self._memory_format = autocast, memory_format
                works = all(self._works(device, training) for training in dict.fromkeys([was_training, False]))
                self.train(was_training).zero_grad()
                if works:
                    return

    def _works(self, device: torch.device, training: bool) -> bool:
        with suppress(UserCodeError, RuntimeError), torch.set_grad_enabled(training):
            output = self.train(training)._run(self._sample(device))
            if output.requires_grad:
                output.sum().backward()
            return output.dtype == torch.float32
        return False

    def _sample(self, device: torch.device) -> Tensor:
        side = -(-64 // self.multiple) * self.multiple
        return torch.linspace(0, 1, 6 * side * side, device=device).view(2, 3, side, side)

    def _run(self, image: Tensor) -> Tensor:
        if self._memory_format is torch.channels_last:
            image = image.contiguous(memory_format=torch.channels_last)
        autocast = torch.autocast(image.device.type, self._autocast) if self._autocast else nullcontext()
        with self._plugins.blamed(*PASSING_ERRORS), autocast:
            output = self._picked(self.network(image))
        if has_fixed_size(image) and output.shape != image.shape:
            raise UserCodeError(
                f"{self._name} should return an image of its input's shape, {tuple(image.shape)}, "
                f"but returned {tuple(output.shape)}."
            )
        return output

    def _picked(self, result: Any) -> Tensor:
        if isinstance(result, tuple | list | dict):
            try:
                result = result[self._output]  # type: ignore[index]
            except (TypeError, LookupError):
                items = result.items() if isinstance(result, dict) else enumerate(result)
                found = listing(f"{key}: {_described(item)}" for key, item in items)
                raise UserCodeError(
                    f"{self._name} returns several items ({found}). Say which is the image with model.output."
                ) from None
        if not isinstance(result, Tensor):
            raise UserCodeError(f"{self._name} should return an image, but returned {_described(result)}.")
        return result


def _described(item: Any) -> str:
    return f"shape {tuple(item.shape)}" if isinstance(item, Tensor) else type(item).__name__


def _constructed(settings: Network, plugins: Plugins) -> nn.Module:
    """A stranger's recipe may name anything that the plug-in imports. Only networks and its own code are called."""
    build = plugins.find(settings.name, "network", BUILTIN_NETWORKS)
    is_own_function = inspect.isfunction(build) and plugins.owns(build.__code__.co_filename)
    if is_own_function or (isinstance(build, type) and issubclass(build, nn.Module)):
        try:
            with plugins.blamed(*PASSING_ERRORS):
                network = build(**settings.arguments())
        except UserCodeError as error:
            raise InputError(f"{settings.name} could not be built with model.args {settings.args}. {error}") from None
        if isinstance(network, nn.Module):
            return network
    raise InputError(f"{settings.name} should be a subclass of nn.Module, or a plug-in's function that returns one.")
