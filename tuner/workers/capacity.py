"""How many workers to run, and what each one gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.system.errors import InputError, counted

MEMORY_A_WORKER = 4 * 2**30


@dataclass(frozen=True)
class Node:
    """What one machine offers."""

    cpus: float
    gpus: int


@dataclass(frozen=True)
class Capacity:
    """How the machines are shared out among workers."""

    workers: int
    """How many jobs run at once."""
    slots: int
    """How many workers are kept warm. Shared GPUs are filled evenly, which may take more than `workers`."""
    share: float
    """The part of a GPU that a worker reserves, or 0."""
    gpus: int


@dataclass(frozen=True)
class Demand:
    """What the user asked for. None leaves it to the hardware."""

    workers: int | None = None
    gpus_per_worker: float | None = None

    def workers_a_gpu(self, nodes: Sequence[Node]) -> int:
        """0 means that the workers use CPUs. A GPU is shared only if the workers outnumber the GPUs."""
        gpus = sum(node.gpus for node in nodes)
        if self.gpus_per_worker and not gpus:
            cpus = counted(int(sum(node.cpus for node in nodes)), "CPU")
            raise InputError(
                f"--gpus-per-worker is {self.gpus_per_worker:g}, but no GPU was found: "
                f"there {'is' if len(nodes) == 1 else 'are'} {counted(len(nodes), 'node')} with {cpus}."
            )
        if self.gpus_per_worker == 0 or not gpus:
            return 0
        most = int(1 / (self.gpus_per_worker or 1) + 0.05)
        return min(most, math.ceil(self.workers / gpus)) if self.workers else most

    def capacity(self, nodes: Sequence[Node], workers_a_gpu: int) -> Capacity:
        """Share out these machines."""
        gpus = sum(node.gpus for node in nodes)
        fit = gpus * workers_a_gpu if workers_a_gpu else sum(int(node.cpus) for node in nodes)
        workers = self.workers or fit
        # Ray counts in ten-thousandths, so three thirds must not round up to more than one GPU.
        share = math.floor(1e4 / workers_a_gpu) / 1e4 if workers_a_gpu else 0
        return Capacity(workers, max(workers, fit) if workers_a_gpu > 1 else workers, share, gpus if share else 0)
