"""The cores and the memory that this process may use: the machine's, less what a container or a SLURM job withholds."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MEBIBYTE = 2**20


def usable_cores() -> int:
    """The cores that this process may keep busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, math.floor(min(allowed, _slurm_cores() or allowed, *_cpu_quotas())))


def usable_memory() -> int:
    """The bytes that this process and those it starts may still take."""
    per_node, per_core = _slurm_number("SLURM_MEM_PER_NODE"), _slurm_number("SLURM_MEM_PER_CPU")
    limits = [_MEBIBYTE * (per_node or per_core * _slurm_cores())]
    limits += [number for name in ("memory.max", "memory.limit_in_bytes") for (number,) in _settings("memory", name)]
    held = psutil.Process().memory_info().rss
    return int(min([psutil.virtual_memory().available, *(max(0, limit - held) for limit in limits if limit)]))


def _slurm_cores() -> int:
    return _slurm_number("SLURM_CPUS_ON_NODE") or _slurm_number("SLURM_JOB_CPUS_PER_NODE")


def _slurm_number(name: str) -> int:
    """0 if it is not set. A list, such as `4(x2),8`, gives its first."""
    match = re.match(r"\d+", os.environ.get(name, ""))
    return int(match[0]) if match else 0


def _cpu_quotas() -> list[float]:
    """In cores, from both versions of cgroups."""
    quotas = [quota / period for quota, period in _settings("cpu", "cpu.max")]
    older = zip(_settings("cpu", "cpu.cfs_quota_us"), _settings("cpu", "cpu.cfs_period_us"))
    return quotas + [quota / period for (quota,), (period,) in older if quota > 0]


def _settings(controller: str, name: str) -> Iterator[list[int]]:
    """A file's numbers in this process's cgroups and all above them, but for those that say `max`."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, place = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(place.lstrip("/"))
            for level in (group, *group.parents):
                with suppress(OSError, ValueError):
                    yield [int(word) for word in (_CGROUPS / controllers / level / name).read_text().split()]
