"""Getting workers ready: Ray is up, and every node has been checked."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tuner import __version__
from tuner.data.dataset import Dataset
from tuner.errors import InputError
from tuner.results.folder import SweepFolder
from tuner.runtime import node_check
from tuner.runtime.capacity import Capacity, Demand
from tuner.runtime.connection import connected
from tuner.runtime.tasks import Launch, Runner, Setup


@dataclass(frozen=True)
class Crew:
    launch: Launch
    capacity: Callable[[], Capacity]


@contextmanager
def mustered(
    folder: SweepFolder, dataset: Dataset, address: str | None, demand: Demand, runner: Callable[[Setup], Runner]
) -> Iterator[Crew]:
    for stale in folder.path.glob(".shared-" + "[0-9a-f]" * 8):
        stale.unlink()
    # A node that sees this new file shares the folder with the driver, and not just its path.
    marker = folder.path / f".shared-{secrets.token_hex(4)}"
    marker.touch()
    try:
        with connected(address, demand) as connection:
            setup = Setup(dataset.source, dataset.rules, folder.pairs, folder.checkpoints, connection.threads)
            check = (__version__, str(dataset.folder / dataset.pairs[0].input), str(marker))
            launch = Launch(setup, runner, connection.capacity().share, check)
            if address:
                _check_nodes(launch)
            yield Crew(launch, connection.capacity)
    finally:
        marker.unlink(missing_ok=True)


def _check_nodes(launch: Launch) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ray.cloudpickle.register_pickle_by_value(node_check)
    check, wanted = ray.remote(num_cpus=0, max_calls=1)(node_check.node_problem), "GPU" if launch.gpu_share else "CPU"
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(wanted)]
    pinned = (check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n["NodeID"], soft=True)) for n in nodes)
    problems = ray.get([each.remote(*launch.check) for each in pinned])
    if found := [
        f"{problem} Its address is {n['NodeManagerAddress']}." for n, problem in zip(nodes, problems) if problem
    ]:
        raise InputError("\n".join(found))
