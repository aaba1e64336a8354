"""How much memory a job asks for unless the user says. SLURM's default is a whole node's, or far too little."""

import os
import shutil
import subprocess

from tuner.slurm.script import Allocation
from tuner.workers.capacity import MEMORY_A_WORKER

_OPTIONS = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
_VARIABLES = ("SBATCH_MEM_PER_NODE", "SBATCH_MEM_PER_CPU", "SBATCH_MEM_PER_GPU")


def memory_for(allocation: Allocation, workers_a_node: int) -> str | None:
    """A worker's share for each worker, and one for the driver. None if the user has asked in another way."""
    if allocation.memory:
        return allocation.memory
    named = {word.partition("=")[0] for line in allocation.sbatch for word in line.split()}
    if named.intersection(_OPTIONS) or any(os.environ.get(name) for name in _VARIABLES):
        return None
    wanted = MEMORY_A_WORKER * (workers_a_node + 1) // 2**20
    if (nodes := _nodes(allocation.partition)) and wanted > max(megabytes for megabytes, _ in nodes):
        # The job would be refused, so it asks for the share that goes with its cores.
        wanted = max(int(megabytes * min(1, allocation.cpus / cores)) for megabytes, cores in nodes)
    return f"{max(1, wanted)}M"


def _nodes(partition: str | None) -> list[tuple[int, int]]:
    """The megabytes and the cores of each kind of node that the job could get."""
    if not shutil.which("sinfo"):
        return []
    partition = partition or os.environ.get("SBATCH_PARTITION")
    command = [
        "sinfo",
        "--noheader",
        "--exact",
        "--format=%m %c %P",
        *(["--partition", partition] if partition else []),
    ]
    rows = [line.split() for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines()]
    default = [] if partition else [row for row in rows if row[2].endswith("*")]
    return [(int(megabytes), int(cores)) for megabytes, cores, _ in default or rows]
