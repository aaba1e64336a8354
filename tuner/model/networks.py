"""From a recipe's `model` section to a generator."""

from tuner.config.recipe import Network
from tuner.model.compact import Compact
from tuner.model.generator import Generator
from tuner.model.lmspec import Lmspec


def build_generator(network: Network) -> Generator:
    return (Compact if network.name == "compact" else Lmspec)(network.identity_start)
