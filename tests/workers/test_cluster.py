"""Sweeps on a Ray cluster of several nodes, all on loopback, with logical GPUs."""

import os
import secrets
import signal
import socket
import subprocess

import psutil
import pytest
import yaml

from tests.support import (
    ROOT,
    cli,
    cli_json,
    epochs_recorded,
    finish,
    needs,
    run,
    start,
    wait_until,
    workers_started,
    write_space,
)


class Cluster:
    def __init__(self, folder):
        (folder / "token").write_text(secrets.token_hex(32))
        self.environment = os.environ | {"RAY_AUTH_TOKEN_PATH": str(folder / "token")}
        self.nodes, self.address = [], None
        self.add("head", 0)

    def add(self, name, gpus, prefix=(), **variables):
        where = ["--address", self.address] if self.address else []
        environment = self.environment | {"SLURMD_NODENAME": name} | variables
        self.nodes.append(
            node := start("launch", "node", *where, "--cpus", gpus, "--gpus", gpus, env=environment, prefix=prefix)
        )
        line = node.stdout.readline()
        assert "has joined" in line, line + node.communicate()[0]
        self.address = line.split()[-1]
        return node

    def sweep(self, space, data, out, *more):
        return ["sweep", space, "--data", data, "--out", out, "--subsets", "over", "--address", self.address, *more]


@pytest.fixture
def cluster(tmp_path):
    cluster = Cluster(tmp_path)
    yield cluster
    for node in reversed(cluster.nodes):
        node.terminate()
        node.communicate()


def test_each_worker_has_its_own_gpu_and_the_sweep_outlives_a_node_and_uses_a_new_one(cluster, data, tmp_path):
    doomed = cluster.add("first", 2)
    space, out = (
        write_space(tmp_path / "s.yaml", {"phase1.epochs": 12}),
        tmp_path / "out",
    )
    driver = start(*cluster.sweep(space, data, out), env=cluster.environment)
    wait_until(lambda: len(workers_started(out)) == 2 and epochs_recorded(out), driver)
    seen = [psutil.Process(pid) for _, pid, _ in workers_started(out)]
    assert {gpu.strip("'")[-1] for _, _, gpu in workers_started(out)} == {"0", "1"}

    os.killpg(doomed.pid, signal.SIGKILL)
    wait_until(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in seen))
    cluster.add("second", 1)
    finish(driver)
    assert [node for node, _, _ in workers_started(out)] == ["first", "first", "second"]
    assert not cli_json("best", out, "--json")["over"]["provisional"]
    assert not cli_json("status", out, "--json")["studies"]["over"]["trials"]["failed"]


def test_an_unfit_cluster_is_refused_before_anything_is_written(cluster, data, tmp_path):
    sweep = cluster.sweep(write_space(tmp_path / "s.yaml"), data, tmp_path / "shared" / "out")
    (tmp_path / "shared").mkdir()
    for token in ({}, {"RAY_AUTH_TOKEN": "not the token"}):
        assert "refused us" in run(*sweep, env=os.environ | token, code=2).stderr

    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "sitecustomize.py").write_text("import tuner; tuner.__version__ = '0.0.1'")
    cluster.add("outdated", 1, PYTHONPATH=str(tmp_path / "old"))
    private = ["unshare", "--mount", "sh", "-c"]
    needs(not subprocess.run([*private, "true"]).returncode, "the right to hide a folder from a node")
    for name, hidden in (("blind", data), ("apart", tmp_path / "shared")):
        cluster.add(name, 1, prefix=[*private, 'mount -t tmpfs tmpfs "$0" && exec "$@"', str(hidden)])
    message = run(*sweep, env=cluster.environment, code=2).stderr
    assert "Node outdated has endo-tuner 0.0.1" in message
    assert "Node blind cannot read the data" in message
    assert "Node apart does not see the sweep folder" in message
    assert not list((tmp_path / "shared").iterdir())


def test_a_gpu_that_torch_cannot_use_stops_the_sweep(cluster, data, tmp_path):
    cluster.add("bare", 1, TUNER_FAKE_GPUS="", CUDA_VISIBLE_DEVICES="99")
    sweep = cluster.sweep(write_space(tmp_path / "s.yaml"), data, tmp_path / "out")
    assert "On bare: A GPU is reserved, but torch" in run(*sweep, env=cluster.environment, code=1).stderr


def test_one_process_can_use_a_private_ray_and_then_a_cluster(cluster, tmp_path):
    script = (
        "import os, sys; from tuner.workers.connection import connected; from tuner.workers.capacity import Demand\n"
        "for address in (None, sys.argv[1]):\n"
        "    with connected(address, Demand(workers=1, gpus_per_worker=0)):\n"
        "        import ray; print(ray.get_runtime_context().gcs_address == sys.argv[1])\n"
        "    assert 'RAY_AUTH_TOKEN' not in os.environ"
    )
    assert run("-c", script, cluster.address, python=True, env=cluster.environment).stdout.split() == ["False", "True"]


def test_workers_that_do_not_fit_are_demand_that_an_autoscaler_can_see(cluster, data, tmp_path):
    cluster.add("only", 1)
    space, out = write_space(tmp_path / "s.yaml", {"phase1.epochs": 5000}), tmp_path / "out"
    driver = start(*cluster.sweep(space, data, out, "--workers", 3), env=cluster.environment)
    wait_until(lambda: epochs_recorded(out), driver)
    script = (
        "import sys; from tuner.workers import ray_internals; ray_internals.prepare('127.0.0.1')\n"
        "from ray._raylet import GcsClient\n"
        "from ray.core.generated.autoscaler_pb2 import GetClusterResourceStateReply as Reply\n"
        "state = Reply.FromString(GcsClient(address=sys.argv[1]).get_cluster_resource_state()).cluster_resource_state\n"
        "print(sum(r.resources_bundle['GPU'] for gang in state.pending_gang_resource_requests for r in gang.requests))"
    )
    assert run("-c", script, cluster.address, python=True, env=cluster.environment).stdout.strip() == "2.0"
    driver.terminate()
    finish(driver, 75)


def test_an_address_that_does_not_answer_is_refused(data, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        message = cli("sweep", "quick", "--data", data, "--out", tmp_path / "out", "--address", address, code=2).stderr
    assert f"No Ray head answers at {address}" in message
    assert not (tmp_path / "out").exists()


def test_a_node_will_not_start_without_a_token():
    assert "needs a token" in run("launch", "node", "--gpus", 0, code=2).stderr


def test_the_rayjob_resumes_and_gives_every_pod_the_volumes_and_the_token():
    spec = yaml.safe_load((ROOT / "cluster" / "rayjob.yaml").read_text())["spec"]
    assert "tuner resume" in spec["entrypoint"] and spec["backoffLimit"] > 0
    cluster = spec["rayClusterSpec"]
    assert cluster["authOptions"]["mode"] == "token"
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        mounts = {mount["mountPath"] for mount in group["template"]["spec"]["containers"][0]["volumeMounts"]}
        assert {"/data", "/sweeps"} <= mounts
