"""From a recipe's `model` section to a generator."""

from tuner.config.recipe import Network
from tuner.model.compact import Compact
from tuner.model.generator import Generator
from tuner.model.lmspec import Lmspec

GENERATORS: dict[str, type[Generator]] = {"lmspec": Lmspec, "compact": Compact}


def build_generator(network: Network) -> Generator:
    """The plain network, with its layers' default weights."""
    return GENERATORS[network.name]()


def initial_generator(network: Network) -> Generator:
    """The plain network, with a training's first weights drawn from torch's random numbers."""
    generator = build_generator(network)
    generator.initialise(network.identity_start)
    return generator
