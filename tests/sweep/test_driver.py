"""The driver's bookkeeping, with reports that are made up and no Ray."""

import pytest

from tests.support import cli, write_space
from tuner.api.requests import SweepRequest
from tuner.search.events import Failed, Limits, Trained
from tuner.sweep import creation
from tuner.sweep.journal import read_state
from tuner.sweep.lifecycle import open_driver
from tuner.system.errors import RunError
from tuner.system.lease import Lease
from tuner.training.epoch import Epoch
from tuner.workers.capacity import Capacity
from tuner.workers.messages import Ready
from tuner.workers.pool import Pool


@pytest.fixture
def folder(data, tmp_path):
    folder, dataset = SweepRequest(write_space(tmp_path / "s.yaml", trials=50), data, tmp_path / "out").planned()
    creation.write_folder(folder, dataset)
    return folder


def fail_on_one_of_two_workers(folder):
    with Lease(folder.path) as lease:
        driver = open_driver(folder, lease, Limits())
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
        driver.clean_up()


def test_a_broken_worker_halts_the_sweep_and_each_resume_revives_its_trials_with_their_checkpoints(folder):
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
