"""The driver's bookkeeping, with reports that are made up and no Ray."""

import pytest

from tests.support import cli, write_space
from tuner.config.space_file import load_space
from tuner.epoch import Epoch
from tuner.errors import RunError
from tuner.lease import Lease
from tuner.results import creation
from tuner.results.journal import read_state
from tuner.runtime import sweep
from tuner.runtime.capacity import Capacity
from tuner.runtime.pool import Pool
from tuner.runtime.tasks import Ready
from tuner.search.events import Failed, Trained


@pytest.fixture
def folder(data, tmp_path):
    space = load_space(write_space(tmp_path / "s.yaml", trials=50))
    folder, dataset = sweep.plan_sweep(space, data, tmp_path / "out", None, sweep.Run())
    creation.write_folder(folder, dataset)
    return folder


def fail_on_one_of_two_workers(folder):
    with Lease(folder.path) as lease:
        driver = sweep._driver(folder, lease, sweep.Run())
        pool = Pool(driver, lambda: Capacity(2, 2, 0, 0), lambda: None, print)
        for slot in pool.fill():
            pool.report(slot, Ready(f"node{slot.number}", 1, None, False))
            pool.vacate(slot)
        sound, broken = pool.fill()
        (folder.checkpoints / "state").touch()
        for slot in (sound, sound, broken):
            epoch = driver.trial_of(slot.task).position + 1
            pool.report(
                slot,
                Trained(slot.task.job.trial, Epoch(epoch, epoch, 0.5, 0, 9, "state" * (slot is broken), "weights")),
            )
        with pytest.raises(RunError, match="node1 failed 5 trials in a row: cuDNN"):
            for _ in range(16):
                pool.report(broken, Failed(broken.task.job.trial, "cuDNN"))
                pool.vacate(broken)
                pool.fill()
        driver.sweep_up()


def test_f10_a_broken_worker_halts_the_sweep_and_each_resume_revives_its_trials_with_their_checkpoints(folder):
    for _ in range(2):
        fail_on_one_of_two_workers(folder)
        state = read_state(folder)
        assert "cuDNN" in state.halted
        assert sum(bool(trial.retries) for study in state.studies.values() for trial in study.trials) == 5
        assert (folder.checkpoints / "state").exists()


def test_a_budget_that_is_spent_already_is_refused(folder):
    fail_on_one_of_two_workers(folder)
    before = folder.journal.read_bytes()
    assert "27s is spent" in cli("resume", folder.path, "--budget", "20s", code=2).stderr
    assert folder.journal.read_bytes() == before
