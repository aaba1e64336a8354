import errno
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tuner.system import lease
from tuner.system.errors import InputError, RunError
from tuner.system.lease import Lease, live_holder


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT", 0.05)
    monkeypatch.setattr(lease, "EXPIRY", 2)
    monkeypatch.setattr(lease, "_verdicts", {})


def leave_lease(folder, number=1):
    holder = {"host": "far", "pid": 1, "process_table": "other", "started": 0, "token": "t"}
    (folder / f".lease-{number}.json").write_text(json.dumps(holder))


def test_a_holder_on_another_host_is_respected_while_its_heart_beats(tmp_path, monkeypatch):
    with Lease(tmp_path):
        monkeypatch.setattr(lease, "_process_table", lambda: "another machine's")
        with pytest.raises(InputError, match=r"in use by process \d+ on"), Lease(tmp_path):
            pass
    assert live_holder(tmp_path) is None
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("skew", [35, 610, -610, 40_000])
def test_a_lease_is_judged_by_whether_it_changes_whatever_the_clock_says(skew, tmp_path, monkeypatch):
    now = time.time
    with Lease(tmp_path):
        monkeypatch.setattr(lease, "_process_table", lambda: "another machine's")
        monkeypatch.setattr(time, "time", lambda: now() + skew)
        assert live_holder(tmp_path).pid == os.getpid()
        with pytest.raises(InputError, match="in use"), Lease(tmp_path):
            pass
    leave_lease(tmp_path)
    assert live_holder(tmp_path) is None


def test_a_stale_nfs_handle_is_read_again(tmp_path, monkeypatch):
    leave_lease(tmp_path)
    read, failures = Path.read_bytes, [OSError(errno.ESTALE, "Stale file handle")] * 3

    def unreliable(path):
        if failures:
            raise failures.pop()
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", unreliable)
    assert live_holder(tmp_path).host == "far"


def test_a_silent_holder_is_replaced_by_exactly_one_contender(tmp_path):
    leave_lease(tmp_path)
    assert live_holder(tmp_path).host == "far"
    everyone_tried = threading.Barrier(4)

    def contend(_):
        try:
            with Lease(tmp_path):
                everyone_tried.wait(30)
                return True
        except InputError:
            everyone_tried.wait(30)
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(contend, range(4))) == 1


def test_a_holder_that_was_replaced_stops_writing_and_leaves_the_new_lease_alone(tmp_path):
    with Lease(tmp_path) as held:
        held.confirm()
        leave_lease(tmp_path, 2)
        with pytest.raises(RunError, match="taken over"):
            held.confirm()
    assert live_holder(tmp_path).host == "far"
