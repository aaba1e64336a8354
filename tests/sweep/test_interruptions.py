"""Whatever interrupts a sweep, it goes on to the outcome that it would have had."""

import os
import shutil
import signal
import subprocess

import psutil
import pytest

from tests.support import (
    are_gone,
    cli,
    cli_json,
    epochs_recorded,
    finish,
    frame,
    needs,
    outcome,
    run,
    save,
    snapshot,
    start,
    text_of,
    wait_until,
    without_ray,
    workers_started,
    write_space,
)


def resume(sweep, *more):
    with without_ray():
        cli("resume", sweep, *more)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 75), (signal.SIGKILL, -9)])
def test_a_signal_stops_the_sweep_and_leaves_no_process(number, code, data, tmp_path):
    space, out = write_space(tmp_path / "s.yaml", {"phase1.epochs": 5000}), tmp_path / "my sweep"
    driver = start("sweep", space, "--data", data, "--out", out, "--workers", 1)
    wait_until(lambda: epochs_recorded(out) > 1, driver)
    assert cli_json("status", out, "--json")["state"] == "running"
    assert f"in use by process {driver.pid}" in cli("resume", out, code=2).stderr
    family = psutil.Process(driver.pid).children(recursive=True)
    session = next(a.partition("=")[2] for p in family for a in p.cmdline() if a.startswith("--temp_dir="))

    (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)  # A terminal signals the whole group.
    output = finish(driver, code)
    wait_until(lambda: are_gone(family) and not os.path.exists(session), seconds=10)  # noqa: PTH110
    assert cli_json("status", out, "--json")["state"] == "interrupted"
    if number != signal.SIGKILL:
        assert f"tuner resume '{out}'" in output
        assert "received at time" not in output
        assert cli_json("best", out, "--json")["over"]["provisional"]


def test_after_kill_9_no_recorded_epoch_is_repeated_and_the_outcome_is_the_same(killed, uninterrupted):
    assert cli_json("status", killed, "--json")["state"] == "interrupted"
    run("resume", killed, "--workers", 1)
    assert outcome(killed) == outcome(uninterrupted)
    assert epochs_recorded(killed) == epochs_recorded(uninterrupted)


def test_a_torn_line_and_a_stale_lock_cost_only_that_line(killed, uninterrupted):
    journal = killed / "journal.log"
    torn = (text := journal.read_bytes())[: text.rindex(b'"kind":"Trained"')]
    journal.write_bytes(torn)
    (killed / "journal.log.lock").symlink_to(journal)
    assert cli_json("status", killed, "--json")["state"] == "interrupted"
    assert journal.read_bytes() == torn
    resume(killed)
    assert journal.read_bytes().startswith(torn[: torn.rindex(b"\n")])
    assert outcome(killed) == outcome(uninterrupted)


def test_a_job_whose_worker_dies_goes_on_from_its_last_epoch(serial, uninterrupted, tmp_path):
    driver = start(*serial, "--out", out := tmp_path / "out")
    wait_until(lambda: epochs_recorded(out) >= 3, driver)
    os.kill(workers_started(out)[0][1], signal.SIGKILL)
    finish(driver)
    assert len(workers_started(out)) == 2
    assert outcome(out) == outcome(uninterrupted)
    assert epochs_recorded(out) == epochs_recorded(uninterrupted)


def test_a_job_that_kills_its_worker_three_times_fails(data, tmp_path):
    slow = {"phase1.patches_per_image": 1000, "phase1.patch": 256}
    space, out = write_space(tmp_path / "s.yaml", recipes={"deadly": slow, "fine": {}}), tmp_path / "out"
    driver = start("sweep", space, "--data", data, "--out", out, "--subsets", "over", "--workers", 1)
    for attempt in (1, 2, 3):
        wait_until(lambda n=attempt: text_of(out / "logs" / "sweep.log").count("has begun") == n, driver)
        os.kill(workers_started(out)[-1][1], signal.SIGKILL)
    finish(driver)
    deadly, fine = cli_json("trials", out, "--format", "json")
    assert (deadly["state"], fine["state"]) == ("failed", "complete")
    assert "died 3 times" in deadly["failure"]


def test_moved_data_is_taken_and_changed_data_is_refused(killed, uninterrupted, data, tmp_path):
    manifest = killed / "sweep.yaml"
    manifest.write_text(manifest.read_text().replace(str(data), str(tmp_path / "gone")))
    assert "Give its new place with --data" in cli("resume", killed, code=2).stderr

    changed = shutil.copytree(data, tmp_path / "changed")
    edited, removed, *_ = sorted(changed.glob("Real-Overexp/train/Overexposed/*"))
    save(edited, frame(77))
    removed.unlink()
    before = snapshot(killed / "checkpoints"), (killed / "journal.log").read_bytes(), manifest.read_bytes()
    message = cli("resume", killed, "--data", changed, code=2).stderr
    assert f"1 pair changed or moved to another split: {edited.relative_to(changed)}" in message
    assert f"1 pair missing: {removed.relative_to(changed)}" in message
    assert (snapshot(killed / "checkpoints"), (killed / "journal.log").read_bytes(), manifest.read_bytes()) == before

    resume(killed, "--data", shutil.copytree(data, tmp_path / "new place"))
    moved = killed.rename(tmp_path / "elsewhere")
    assert outcome(moved) == outcome(uninterrupted)
    assert cli_json("best", moved, "--json")["over"]["model"] == str(moved / "champions" / "over")
    cli("report", moved, "--images")
    assert "data:image/webp" in (moved / "report.html").read_text()


def test_a_full_disk_stops_the_sweep_clearly_and_it_resumes_once_there_is_room(serial, uninterrupted, tmp_path):
    private = ["unshare", "--mount", "sh", "-c"]
    needs(
        shutil.which("unshare") and not subprocess.run([*private, "true"]).returncode, "the right to mount a small disk"
    )
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=50m tmpfs "$0" && "$@"; code=$?; cp -a "$0/out" "$0/../roomy"; exit $code'
    result = run(*serial, "--out", disk / "out", prefix=[*private, script, str(disk)], code=1)
    assert "No space left on device" in result.stderr and "tuner resume" in result.stderr
    assert epochs_recorded(tmp_path / "roomy")
    resume(tmp_path / "roomy")
    assert outcome(tmp_path / "roomy") == outcome(uninterrupted)


def test_missing_and_damaged_checkpoints_are_recomputed(killed, uninterrupted):
    for index, path in enumerate(sorted((killed / "checkpoints").iterdir())):
        content = path.read_bytes()
        path.unlink() if index % 2 else path.write_bytes(content[:-9] + b"damaged!!")
    resume(killed)
    assert outcome(killed) == outcome(uninterrupted)
    assert epochs_recorded(killed) > epochs_recorded(uninterrupted)


def test_a_finished_sweeps_champion_outlives_its_checkpoints_and_is_recomputed_if_lost_too(uninterrupted, tmp_path):
    sweep = shutil.copytree(uninterrupted, tmp_path / "copy")
    shutil.rmtree(sweep / "checkpoints")
    resume(sweep)
    assert epochs_recorded(sweep) == epochs_recorded(uninterrupted)
    (sweep / "champions" / "over" / "model.safetensors").unlink()
    resume(sweep)
    assert outcome(sweep) == outcome(uninterrupted)
    assert cli_json("best", sweep, "--json")["over"]["verdict"]["looks"] == 1
