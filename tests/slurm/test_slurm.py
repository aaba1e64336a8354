"""`launch slurm`, on a real two-node SLURM that runs on this machine with fake GPUs."""

import os
import re
import shlex
import shutil
import socket
import stat
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import (
    are_gone,
    cli,
    cli_json,
    epochs_recorded,
    needs,
    text_of,
    tiny_recipe,
    wait_until,
    workers_started,
    write_space,
)

CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthInfo=socket={folder}/munge.sock,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PriorityType=priority/basic
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} CPUs=8 RealMemory=20000 Gres=gpu:2
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]} CPUs=8 RealMemory=20000 Gres=gpu:2
PartitionName=p Nodes=n1,n2 Default=YES
PartitionName=cancelling Nodes=n1 PreemptMode=CANCEL GraceTime=60
PartitionName=abrupt Nodes=n1 PreemptMode=CANCEL
PartitionName=requeueing Nodes=n1 PreemptMode=REQUEUE
PartitionName=urgent Nodes=n1 PriorityTier=2
"""


RATE = {"phase1.lr": {"low": 3e-4, "high": 3e-3, "log": True}}


def shell(*command):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True).stdout


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def slurm(monkeypatch):
    needs(all(map(shutil.which, ("slurmctld", "slurmd", "munged", "sbatch"))) and not os.geteuid(), "SLURM, and root")
    needs([name for _, name in socket.if_nameindex()] == ["lo"], "a private network namespace, for SLURM's daemons")
    shell("ip", "addr", "add", "127.0.0.2/8", "dev", "lo")  # Without a second address, getaddrinfo finds no network.
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, ports=[free_port() for _ in range(3)]))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        for gpu in (0, 1):
            os.mknod(folder / f"gpu{gpu}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        (folder / "key").touch(0o400)
        (folder / "key").write_bytes(os.urandom(128))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = {"key-file": "key", "socket": "munge.sock", "pid-file": "munge.pid", "seed-file": "seed"}
        daemons = []
        with (folder / "log").open("w") as log:
            for command in (
                ["munged", "-F", "--force", *(f"--{option}={folder / file}" for option, file in files.items())],
                ["slurmctld", "-D"],
                *(["slurmd", "-D", "-N", node] for node in ("n1", "n2")),
            ):
                daemons.append(subprocess.Popen(command, stdout=log, stderr=log))
                wait_until((folder / "munge.sock").exists)
        try:
            wait_until(lambda: shell("sinfo", "-h", "-o", "%D %t").strip() == "2 idle", seconds=60)
            yield
        finally:
            shell("scancel", "--me")
            with suppress(AssertionError):
                wait_until(lambda: not shell("squeue", "-h"), seconds=45)
            for daemon in reversed(daemons):
                daemon.kill()
                daemon.wait()


def launched(*arguments):
    return re.search(r"Submitted job (\d+)", cli("launch", "slurm", "--time", "30m", *arguments).stdout)[1]


def state_of(job):
    return re.search(r"JobState=(\w+)", shell("scontrol", "show", "job", job))[1]


def start_again(job, *changes):
    """Hurried at once, a requeued job may never start, probably because its credential has only just been revoked."""
    time.sleep(2)
    shell("scontrol", "update", f"job={job}", *changes, "StartTime=now")


def processes_of(*jobs):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            environment = process.environ()
            if environment.get("SLURM_CONF") == os.environ["SLURM_CONF"] and environment.get("SLURM_JOB_ID") in jobs:
                found += [process, *process.children(recursive=True)]
    return found


def test_a_sweep_runs_on_both_nodes_is_joined_warned_and_requeued_and_finishes(slurm, data, tmp_path):
    space = write_space(tmp_path / "s.yaml", {"phase1.epochs": 10, "loss.delta": 0}, search=RATE, trials=4)
    out, gate = tmp_path / "my $(sweep) 100%", tmp_path / "gate"
    # Until the gate opens, workers pause in every step, so that the sweep cannot finish before it is warned.
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys, time\n"
        f"sys.addaudithook(lambda event, a: event == 'os.rename' and '-state-' in str(a[1]) "
        f"and not os.path.exists({str(gate)!r}) and time.sleep(8))"
    )
    setup = ["--setup", f"export PYTHONPATH={tmp_path}", "--sbatch", "--comment=hello"]
    job = launched("--nodes", 2, *setup, "--", "sweep", space, "--data", data, "--out", out, "--subsets", "over,under")
    log = out / "slurm" / f"{job}.log"

    def reached(condition):
        wait_until(lambda: condition() or state_of(job) in ("FAILED", "COMPLETED"), seconds=300)
        assert condition(), text_of(log)

    reached(lambda: {node for node, _, _ in workers_started(out)} == {"n1", "n2"} and epochs_recorded(out))
    helper = launched("--join", out, *setup)
    reached(lambda: text_of(out / "logs" / "sweep.log").count("worker 2 has begun"))

    token = (out / "slurm" / "token").read_text()
    assert stat.S_IMODE((out / "slurm" / "token").stat().st_mode) == 0o600
    family = processes_of(job, helper)
    assert len(family) > 10
    assert token not in shell("ps", "-eww", "-o", "args") + shell("scontrol", "show", "job")

    shell("scontrol", "update", f"job={job}", "TimeLimit=3")  # SLURM's own warning comes two minutes before this.
    reached(lambda: state_of(job) == "PENDING")
    assert "Stopped by SIGUSR1" in text_of(log)
    wait_until(lambda: are_gone(family) and state_of(helper) == "COMPLETED", seconds=60)
    gate.touch()
    start_again(job, "TimeLimit=30")
    reached(lambda: state_of(job) == "COMPLETED")

    assert [champion["provisional"] for champion in cli_json("best", out, "--json").values()] == [False, False]
    assert not any(token.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert not processes_of(job, helper)


def test_two_sweeps_share_a_node_and_outlive_a_killed_step_but_not_scancel(slurm, data, tmp_path):
    space = write_space(tmp_path / "s.yaml", {"phase1.epochs": 5000})
    outs = [tmp_path / "a", tmp_path / "b"]
    cancelled, other = (
        launched("--sbatch", "--nodelist=n1", "--", "sweep", space, "--data", data, "--out", out) for out in outs
    )
    wait_until(lambda: all(map(epochs_recorded, outs)))
    next(process for process in processes_of(cancelled) if process.name() == "srun").kill()
    wait_until(lambda: len(workers_started(outs[0])) == 2, seconds=90)
    family = processes_of(cancelled)
    head = next(process for process in family if process.name() == "gcs_server")
    head.terminate()  # As scancel does. Without its head, the driver could not stop cleanly.
    before = epochs_recorded(outs[0])
    wait_until(lambda: epochs_recorded(outs[0]) > before + 1)
    assert not are_gone([head])
    shell("scancel", cancelled)
    wait_until(lambda: state_of(cancelled) == "CANCELLED" and are_gone(family), seconds=60)
    assert "this job was cancelled" in text_of(outs[0] / "slurm" / f"{cancelled}.log")
    assert cli_json("status", outs[0], "--json")["state"] == "interrupted"
    before = epochs_recorded(outs[1])
    wait_until(lambda: epochs_recorded(outs[1]) > before + 3)
    assert (state_of(cancelled), state_of(other), len(workers_started(outs[1]))) == ("CANCELLED", "RUNNING", 1)


@pytest.mark.parametrize(
    ("partition", "kind", "requeues"),
    [
        ("cancelling", "sweep", 1),
        ("cancelling", "train", 0),
        ("abrupt", "sweep", 1),
        ("abrupt", "train", 1),
        ("requeueing", "train", 1),
    ],
)
def test_a_preempted_job_stops_cleanly_and_goes_on(partition, kind, requeues, slurm, data, tmp_path, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "urgent")  # The option outranks it.
    out, endless = tmp_path / "out", {"phase1.epochs": 5000, "early_stopping.patience": 5000}
    (recipe := tmp_path / "r.yaml").write_text(tiny_recipe(endless).to_yaml())
    inner = [write_space(tmp_path / "s.yaml", endless)] if kind == "sweep" else [recipe, "--subset", "over"]
    job = launched("--partition", partition, "--requeues", requeues, "--", kind, *inner, "--data", data, "--out", out)

    def epochs():
        return epochs_recorded(out) if kind == "sweep" else log().count("\nepoch ")

    def log():
        return text_of(out / "slurm" / f"{job}.log")

    wait_until(epochs)
    shell("sbatch", "--nodes=1", "--cpus-per-task=8", "--mem=1G", "--output=/dev/null", "--wrap=true")
    endings = ("PENDING",) if requeues else ("FAILED", "PREEMPTED", "CANCELLED")
    wait_until(lambda: state_of(job) in endings and "Stopped by SIGTERM" in log(), seconds=45)
    assert "Traceback" not in log(), log()
    before = epochs()
    if requeues:
        start_again(job)
        wait_until(lambda: epochs() > before)
    else:
        again = shlex.split(wait_until(lambda: re.search(r"To go on: tuner (.*)", log()))[1])
        job = re.search(r"Submitted job (\d+)", cli(*again).stdout)[1]
        assert int(wait_until(lambda: re.search(r"epoch (\d+)/", log()))[1]) > before


@pytest.mark.parametrize(
    ("options", "lines"),
    [
        ([], ["--mem=8192M"]),
        (["--gpus-per-node", 4], ["--mem=20480M"]),
        (["--mem", "5G"], ["--mem=5G"]),
        (["--sbatch=--mem-per-gpu=9G"], ["--mem-per-gpu=9G"]),
    ],
)
def test_a_job_asks_for_memory_that_fits_its_workers(options, lines, data, monkeypatch):
    monkeypatch.setenv("PATH", "")
    script = cli(
        "launch", "slurm", "--time", "1h", *options, "--dry-run", "--", "sweep", "quick", "--data", data
    ).stdout
    assert re.findall(r"#SBATCH (--mem.*)", script) == lines


def test_the_script_is_short_and_users_text_stays_text(data, tmp_path):
    out = tmp_path / 'a "b" $(touch x) `y` 5%'
    inner = ["sweep", "quick", "--data", str(data), "--out", str(out)]
    options = [
        "--nodes",
        2,
        "--gpus-per-node",
        4,
        "--time",
        "1-12:00:00",
        "--partition",
        "gpu",
        "--setup",
        "module load cuda",
    ]
    script = cli("launch", "slurm", *options, "--dry-run", "--", *inner).stdout
    lines = script.splitlines()
    assert {"#SBATCH --nodes=2", "#SBATCH --gres=gpu:4", "#SBATCH --time=36:00:00", "module load cuda"} <= set(lines)
    assert len(lines) < 25
    assert shlex.split(lines[-1])[-len(inner) :] == inner
    assert not out.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--time", "soon", "--", "sweep", "quick"], "--time should be"),
        (["--time", "1h", "--", "sweep", "quik"], "Did you mean quick?"),
        (["--time", "1h", "--partition", "a\nrm x", "--", "sweep", "quick"], "one option on one line"),
        (["--time", "1h", "--nodes", "2", "--", "train", "compact", "--subset", "over"], "one GPU"),
        (["--time", "1h", "--", "status"], "sweep, resume or train"),
    ],
)
def test_mistakes_are_caught_before_the_queue(arguments, message, data, tmp_path):
    assert message in cli("launch", "slurm", *arguments, "--data", data, "--out", tmp_path / "out", code=2).stderr
    assert not (tmp_path / "out").exists()
