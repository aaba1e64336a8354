"""Starting a private Ray on this machine, or connecting to the cluster that the user named."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tuner.config.run_options import RunOptions
from tuner.system.errors import InputError
from tuner.system.limits import usable_cores, usable_memory
from tuner.workers import ray_internals
from tuner.workers.capacity import MEMORY_A_WORKER, Capacity, Demand, Node
from tuner.workers.janitor import session_folder
from tuner.workers.node import own_address_towards

_THREADS_BESIDE_A_GPU = 4


@dataclass(frozen=True)
class Connection:
    """A running Ray: what it can hold now, and the threads that each worker gets."""

    capacity: Callable[[], Capacity]
    threads: int


def local_gpus() -> int:
    """How many GPUs torch has here. Any that it cannot use are refused."""
    import torch

    from tuner.model.gpus import has_gpu

    return torch.cuda.device_count() if has_gpu() else 0


def cpu_workers() -> int:
    """How many workers the cores and the memory here can hold."""
    return max(1, min(usable_cores(), usable_memory() // MEMORY_A_WORKER))


@contextmanager
def connected(address: str | None, demand: Demand) -> Iterator[Connection]:
    """Connect to the cluster at `address`, or else start a private Ray."""
    with ray_internals.passing_token(), _cluster(address, demand) if address else _local(demand) as connection:
        yield connection


def local_capacity(demand: Demand) -> Capacity:
    """What this machine can hold. A demand that it cannot meet is refused."""
    here = Node(usable_cores(), 0 if demand.gpus_per_worker == 0 else local_gpus())
    if not (workers_a_gpu := demand.workers_a_gpu([here])):
        here = Node(cpu_workers(), 0)
    elif (demand.workers or 0) > (most := here.gpus * workers_a_gpu):
        raise InputError(f"--workers is {demand.workers}, but the GPUs here hold {most}. Try --gpus-per-worker 0.5.")
    return demand.capacity([here], workers_a_gpu)


def threads_for(capacity: Capacity) -> int:
    """Each worker's share of this machine's cores."""
    return max(1, min(usable_cores() // capacity.workers, 16))


def local_workers_and_threads(options: RunOptions) -> tuple[int, int]:
    """How a sweep would use this machine. GPUs that were asked for may be on another."""
    capacity = local_capacity(Demand() if options.gpus_per_worker else Demand(options.workers, options.gpus_per_worker))
    return options.workers or capacity.workers, threads_for(capacity)


@contextmanager
def _local(demand: Demand) -> Iterator[Connection]:
    capacity = local_capacity(demand)
    ray_internals.prepare(None)
    import ray

    with ExitStack() as stack:
        folder = stack.enter_context(session_folder())
        stack.callback(ray.shutdown)
        ray_internals.start_private_ray(folder, capacity.slots, capacity.gpus)
        yield Connection(lambda: capacity, threads_for(capacity))


@contextmanager
def _cluster(address: str, demand: Demand) -> Iterator[Connection]:
    ray_internals.prepare(own_address_towards(address))
    ray_internals.prepare(own_address := ray_internals.local_node_of(address))
    import ray

    def nodes() -> list[Node]:
        resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return [Node(each.get("CPU", 0), int(each.get("GPU", 0))) for each in resources]

    try:
        ray_internals.connect_to_cluster(address, own_address)
        workers_a_gpu = demand.workers_a_gpu(nodes())
        yield Connection(lambda: demand.capacity(nodes(), workers_a_gpu), _THREADS_BESIDE_A_GPU if workers_a_gpu else 1)
    finally:
        ray.shutdown()
