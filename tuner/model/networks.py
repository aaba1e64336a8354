"""From a recipe's `model` section to a generator."""

from collections.abc import Callable

from tuner.config.plugins import NO_PLUGINS, Plugins
from tuner.config.recipe import Network
from tuner.model.compact import Compact
from tuner.model.generator import Generator
from tuner.model.lmspec import Lmspec
from tuner.model.user_network import UserNetwork

GENERATORS: dict[str, Callable[..., Generator]] = {"lmspec": Lmspec, "compact": Compact}
CONSTRUCTION_SEED = 0
"""A network may draw tensors that its `state_dict` leaves out. Training and loading must draw the same ones."""


def build_generator(network: Network, plugins: Plugins = NO_PLUGINS) -> Generator:
    """The plain network, with its layers' default weights."""
    return GENERATORS[network.name](**network.args) if network.is_builtin else UserNetwork(network, plugins)


def initial_generator(network: Network, plugins: Plugins = NO_PLUGINS) -> Generator:
    """The plain network, with a training's first weights drawn from torch's random numbers."""
    generator = build_generator(network, plugins)
    generator.initialise(network.identity_start)
    return generator
