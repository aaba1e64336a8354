"""Starting a private Ray on this machine, or connecting to the cluster that the user named."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import psutil

from tuner.errors import InputError
from tuner.pipeline import usable_cores
from tuner.runtime import quiet
from tuner.runtime.capacity import Capacity, Demand, Node
from tuner.runtime.janitor import session_folder
from tuner.runtime.node import own_address_towards

_MEMORY_A_WORKER = 4e9
_THREADS_BESIDE_A_GPU = 4


@dataclass(frozen=True)
class Connection:
    capacity: Callable[[], Capacity]
    threads: int


def local_gpus() -> int:
    import torch

    return torch.cuda.device_count()


@contextmanager
def connected(address: str | None, demand: Demand) -> Iterator[Connection]:
    with _cluster(address, demand) if address else _local(demand) as connection:
        yield connection


def local_capacity(demand: Demand) -> Capacity:
    here = Node(usable_cores(), local_gpus())
    if not (workers_a_gpu := demand.workers_a_gpu([here])):
        here = Node(max(1, min(here.cpus, psutil.virtual_memory().available // _MEMORY_A_WORKER)), 0)
    elif (demand.workers or 0) > (most := here.gpus * workers_a_gpu):
        raise InputError(f"--workers is {demand.workers}, but the GPUs here hold {most}. Try --gpus-per-worker 0.5.")
    return demand.capacity([here], workers_a_gpu)


def threads_for(capacity: Capacity) -> int:
    return max(1, min(usable_cores() // capacity.workers, 16))


@contextmanager
def _local(demand: Demand) -> Iterator[Connection]:
    capacity = local_capacity(demand)
    quiet.prepare(None)
    import ray

    with ExitStack() as stack:
        folder = stack.enter_context(session_folder())
        stack.callback(ray.shutdown)
        ray.init(
            "local",
            num_cpus=capacity.slots,
            num_gpus=capacity.gpus,
            object_store_memory=quiet.OBJECT_STORE_BYTES,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.WARNING,
            job_config=quiet.job_config(),
            _temp_dir=str(folder),
        )
        yield Connection(lambda: capacity, threads_for(capacity))


@contextmanager
def _cluster(address: str, demand: Demand) -> Iterator[Connection]:
    quiet.prepare(own_address_towards(address))
    quiet.prepare(own_address := quiet.local_node_of(address))
    import ray

    def nodes() -> list[Node]:
        resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return [Node(each.get("CPU", 0), int(each.get("GPU", 0))) for each in resources]

    try:
        ray.init(
            address,
            log_to_driver=False,
            logging_level=logging.WARNING,
            job_config=quiet.job_config(),
            _node_ip_address=own_address,
        )
        workers_a_gpu = demand.workers_a_gpu(nodes())
        yield Connection(lambda: demand.capacity(nodes(), workers_a_gpu), _THREADS_BESIDE_A_GPU if workers_a_gpu else 1)
    finally:
        ray.shutdown()
