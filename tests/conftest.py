import os
import shutil
import signal

import psutil
import pytest
from filelock import FileLock

from tests.support import (
    cli,
    epochs_recorded,
    finish,
    frame,
    run,
    save,
    start,
    tiny_recipe,
    wait_until,
    without_ray,
    write_space,
)
from tuner.data.dataset import load_dataset


@pytest.fixture(scope="session", autouse=True)
def shared(tmp_path_factory):
    """A folder that all of pytest's processes see. The store lives there, never in the user's cache."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base
    os.environ["TUNER_CACHE"] = str(folder / "cache")
    os.environ["TUNER_FAKE_GPUS"] = "1"
    # Tests run side by side on few cores, where Ray's low priority starves workers, and waiting threads spin.
    os.environ |= {"RAY_worker_niceness": "0", "OMP_WAIT_POLICY": "PASSIVE"}
    return folder


@pytest.fixture(autouse=True)
def no_strays():
    """End what a failed test left running. Only this process's own children are touched."""
    before = set(psutil.Process().children())
    yield
    for child in set(psutil.Process().children()) - before:
        if child.is_running() and child.status() != psutil.STATUS_ZOMBIE and "tuner" in child.cmdline():
            child.kill()


def made_once(path, make):
    done = path.with_name(f"{path.name}.done")
    with FileLock(f"{done}.lock"):
        if not done.exists():
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            done.touch()
    return path


@pytest.fixture(scope="session")
def data(shared):
    """For each fault: 14 training, 2 validation and 4 test pairs."""

    def make(path):
        for seed in range(20):
            save(shared / "frames" / f"{seed}.png", frame(seed))
        cli("data", "synth", shared / "frames", path)

    return made_once(shared / "data", make)


@pytest.fixture(scope="session")
def dataset(data):
    return load_dataset(data)


@pytest.fixture(scope="session")
def finished(shared, data):
    """A whole sweep on two workers, with a long TMPDIR and an awkward path. Copy it before you change it."""

    def make(path):
        recipe = {"early_stopping": {"patience": 2, "min_delta": 0}}
        space = write_space(shared / "whole.yaml", recipe, finals={"candidates": 1, "seeds": 2})
        temporary = shared / ("très long " * 12)
        temporary.mkdir(exist_ok=True)
        result = run(
            "sweep", space, "--data", data, "--out", path, "--workers", 2, env=os.environ | {"TMPDIR": str(temporary)}
        )
        (shared / "whole.out").write_text(result.stdout)
        (shared / "whole.err").write_text(result.stderr)

    return made_once(shared / "sweep é $(x) <b>", make)


@pytest.fixture(scope="session")
def serial(shared, data):
    """The arguments, less `--out`, of a sweep whose outcome is determined."""

    def make(path):
        path.mkdir()
        write_space(path / "space.yaml", trials=12, finals={"candidates": 1, "seeds": 2})

    return [
        "sweep",
        made_once(shared / "serial", make) / "space.yaml",
        "--data",
        data,
        "--subsets",
        "over",
        "--workers",
        1,
    ]


@pytest.fixture(scope="session")
def uninterrupted(shared, serial):
    return made_once(shared / "uninterrupted", lambda path: run(*serial, "--out", path))


@pytest.fixture(scope="session")
def _killed(shared, serial):
    def make(path):
        driver = start(*serial, "--out", path)
        wait_until(lambda: epochs_recorded(path) >= 9, driver)
        driver.kill()
        finish(driver, -signal.SIGKILL)

    return made_once(shared / "killed", make)


@pytest.fixture
def killed(_killed, tmp_path):
    """A copy of the serial sweep, whose driver was killed with SIGKILL in mid-search."""
    return shutil.copytree(_killed, tmp_path / "killed")


@pytest.fixture(scope="session")
def _small(shared, data):
    def make(path):
        recipe = {"phase1.epochs": 2, "phase2.epochs": 0}
        search = {"phase1.lr": {"low": 1e-3, "high": 1e-2, "log": True}}
        space = write_space(shared / "small.yaml", recipe, search=search, trials=3, finals={"candidates": 1})
        with without_ray():
            cli("sweep", space, "--data", data, "--out", path, "--subsets", "over,under")

    return made_once(shared / "small", make)


@pytest.fixture
def small(_small, tmp_path):
    """A copy of a finished sweep of two studies, which is quick to train again."""
    return shutil.copytree(_small, tmp_path / "sweep")


@pytest.fixture(scope="session")
def model(shared, data):
    def make(path):
        (recipe := shared / "model.yaml").write_text(tiny_recipe({"phase1.epochs": 12}).to_yaml())
        cli("train", recipe, "--data", data, "--subset", "combined", "--out", path)

    return made_once(shared / "model", make)
