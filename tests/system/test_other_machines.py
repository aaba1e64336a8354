"""Containers, allocations, other systems and other GPUs, all mocked."""

import os
import sys
from types import SimpleNamespace

import psutil
import pytest
import torch

import tuner
from tests.support import cli
from tuner.model.gpus import has_gpu, require_reserved_gpu
from tuner.system import limits
from tuner.workers.capacity import Demand
from tuner.workers.connection import local_capacity

GIB = 2**30


@pytest.fixture
def host(tmp_path, monkeypatch):
    """64 cores and 512 GiB, in the cgroup /job/step."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=512 * GIB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GIB // 2))
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")
    (tmp_path / "membership").write_text("4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/job/step\n")
    return tmp_path


@pytest.mark.parametrize(
    ("files", "variables", "workers"),
    [
        ({"job/step/cpu.max": "max 100000", "job/step/memory.max": "max"}, {}, 64),
        ({"cpu.max": "350000 100000"}, {}, 3),
        ({"job/cpu.max": "50000 100000"}, {}, 1),
        ({"job/memory.max": 23 * GIB, "job/step/memory.max": "max"}, {}, 5),
        ({"cpu,cpuacct/cpu.cfs_quota_us": 600000, "cpu,cpuacct/cpu.cfs_period_us": 100000}, {}, 6),
        ({"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000}, {}, 64),
        ({"memory/job/step/memory.limit_in_bytes": 11 * GIB}, {}, 2),
        ({}, {"SLURM_JOB_CPUS_PER_NODE": "4(x2),8"}, 4),
        ({}, {"SLURM_CPUS_ON_NODE": "16", "SLURM_MEM_PER_NODE": "15360"}, 3),
        ({}, {"SLURM_CPUS_ON_NODE": "16", "SLURM_MEM_PER_CPU": "2000"}, 7),
    ],
)
def test_workers_are_counted_from_the_limit_and_not_from_the_host(files, variables, workers, host, monkeypatch):
    for name, content in files.items():
        (host / name).parent.mkdir(parents=True, exist_ok=True)
        (host / name).write_text(f"{content}\n")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert local_capacity(Demand(gpus_per_worker=0)).workers == workers


def test_macos_has_no_affinity_and_no_cgroups(host, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    (host / "membership").unlink()
    assert limits.usable_cores() == os.cpu_count()


def test_windows_is_pointed_to_wsl(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    (line,) = cli("demo", code=2).stderr.splitlines()
    assert "WSL" in line
    with pytest.raises(tuner.InputError, match="WSL"):
        tuner.run_sweep("quick", "data")


def pretend(monkeypatch, capability, kernels, *, is_available=True):
    answers = {
        "is_available": is_available,
        "device_count": 1,
        "get_device_capability": capability,
        "get_device_name": "GPU",
        "get_arch_list": kernels.split(),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)


@pytest.mark.parametrize(
    ("capability", "kernels", "remedy"),
    [
        ((7, 0), "sm_75 sm_80 sm_90 sm_120 compute_120", "cu126"),
        ((12, 0), "sm_60 sm_70 sm_90a", "cu130"),
        ((8, 9), "sm_75 sm_86 sm_90", None),
        ((13, 0), "sm_120 compute_120", None),
    ],
)
def test_a_gpu_without_kernels_gets_the_install_command(capability, kernels, remedy, monkeypatch):
    pretend(monkeypatch, capability, kernels)
    if remedy is None:
        assert has_gpu()
    else:
        with pytest.raises(tuner.InputError, match=f"no kernels.*pip install.*{remedy}"):
            has_gpu()


def test_an_old_driver_is_refused_before_a_sweep_starts(data, tmp_path, monkeypatch):
    pretend(monkeypatch, (8, 0), "sm_80", is_available=False)
    message = cli("sweep", "quick", "--data", data, "--out", tmp_path / "out", code=2).stderr
    assert "driver" in message and "pip install" in message
    assert not (tmp_path / "out").exists()


def test_a_reserved_gpu_must_be_usable(monkeypatch):
    monkeypatch.delenv("TUNER_FAKE_GPUS")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(tuner.InputError, match="is reserved"):
        require_reserved_gpu()
