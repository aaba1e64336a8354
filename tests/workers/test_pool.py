from collections import Counter
from types import SimpleNamespace

import pytest

from tuner.workers.capacity import Demand, Node
from tuner.workers.messages import Ready
from tuner.workers.pool import Pool

NODES = [Node(cpus=8, gpus=2), Node(cpus=8, gpus=2)]


def capacity(demand):
    return demand.capacity(NODES, demand.workers_a_gpu(NODES))


@pytest.mark.parametrize(
    ("demand", "expected"),
    [
        (Demand(), (4, 1)),
        (Demand(gpus_per_worker=0.5), (8, 0.5)),
        (Demand(gpus_per_worker=0.33), (12, 0.3333)),
        (Demand(3, 0.25), (3, 1)),
        (Demand(5, 0.25), (5, 0.5)),
        (Demand(gpus_per_worker=0), (16, 0)),
    ],
)
def test_a_gpu_is_shared_only_when_workers_outnumber_gpus(demand, expected):
    assert (capacity(demand).workers, capacity(demand).share) == expected


@pytest.mark.parametrize("jobs", range(1, 8))
def test_no_gpu_is_left_idle_while_another_is_shared(jobs):
    tasks = list(range(1, jobs + 1))
    driver = SimpleNamespace(take=lambda count: [tasks.pop() for _ in range(min(count, len(tasks)))])
    pool = Pool(driver, lambda: capacity(Demand(6, 0.5)), lambda: None, print)
    for slot in pool.fill():  # Ray packs them, two to a GPU, and they start one after another.
        pool.report(slot, Ready("node", 1, str(slot.number // 2), True))
        pool.vacate(slot)
        pool.fill()
    load = Counter(slot.worker.gpu for slot in pool.slots if slot.task)
    assert load.total() == min(jobs, 6)
    assert len(load) == min(jobs, 4)
