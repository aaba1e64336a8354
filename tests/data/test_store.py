import os
import shutil
import stat

import numpy as np
import pytest

from tests.support import cli, cli_json, finish, frame, save, start
from tuner.data import cache as cache_module
from tuner.data import store
from tuner.data.dataset import load_dataset
from tuner.data.demo import TILE, demo_tiles
from tuner.data.images import read_image


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "stores"


def test_the_store_holds_each_files_pixels_and_only_its_owner_can_read_it(data, cache, monkeypatch):
    monkeypatch.setattr(store, "_BATCH_BYTES", 50_000)
    dataset = load_dataset(data)
    for pair, (source, target) in zip(dataset.select("under", "train"), dataset.images("under", "train"), strict=True):
        assert np.array_equal(source, read_image(data / pair.input))
        assert np.array_equal(target, read_image(data / pair.target))
        assert not source.flags.owndata and not source.flags.writeable
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache, dataset.store.path)] == [0o700, 0o600]


def test_the_store_follows_the_content_and_not_the_place(data, cache, tmp_path):
    built = load_dataset(data).store.path.stat()
    moved = shutil.copytree(data, tmp_path / "moved")
    assert load_dataset(moved).store.path.stat().st_mtime_ns == built.st_mtime_ns
    save(next(moved.rglob("*.png")), frame(99))
    assert load_dataset(moved).store.path != load_dataset(data).store.path


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:9000] + bytes(100) + b[9100:]], ids=["cut", "zeroed"]
)
def test_a_damaged_store_is_rebuilt(damage, data, cache):
    path = load_dataset(data).store.path
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    assert load_dataset(data).store.path.read_bytes() == whole


def test_processes_that_start_together_decode_each_file_once(data, cache, tmp_path):
    script = (
        "import sys, time, pathlib; from tuner.data import store, dataset; read = store.read_image\n"
        "store.read_image = lambda path: (print(path), time.sleep(0.02), read(path))[2]\n"
        "dataset.load_dataset(pathlib.Path(sys.argv[1]))"
    )
    processes = [start("-c", script, data, python=True) for _ in range(3)]
    assert sum(finish(process).count(".png") for process in processes) == 60


def test_synth_is_seeded_and_makes_the_faults_that_it_names(data, shared, tmp_path):
    for seed in (0, 1):
        cli("data", "synth", shared / "frames", tmp_path / str(seed), "--seed", seed)
    same, other, dataset = (load_dataset(path) for path in (tmp_path / "0", tmp_path / "1", data))
    assert same.fingerprint == dataset.fingerprint != other.fingerprint
    assert not dataset.notes
    assert all(source.mean() > 1.15 * target.mean() for source, target in dataset.images("over", "train"))
    assert all(source.mean() < 0.8 * target.mean() for source, target in dataset.images("under", "train"))
    assert "already holds files" in cli("data", "synth", shared / "frames", tmp_path / "0", code=2).stderr


def test_check_reports_counts_sizes_and_uncorrected_scores(data):
    over = cli_json("data", "check", data, "--json")["over"]
    assert [over[key] for key in ("train", "validation", "test", "sizes")] == [14, 2, 4, {"64x48": 20}]
    assert 8 < over["input"]["psnr"] < 22


def test_the_demos_tiles_share_no_pixels():
    corners = [name.split("-") for name in demo_tiles()]
    assert len(corners) > 80
    assert all(int(top) % TILE == 0 == int(left) % TILE for _, top, left in corners)
    assert {tile.shape for tile in demo_tiles().values()} == {(TILE, TILE, 3)}


def test_synth_keeps_a_folder_in_one_split_and_can_write_to_the_current_folder(tmp_path, monkeypatch):
    for n in range(12):
        save(tmp_path / "frames" / f"patient{n % 4}" / f"{n // 4}.png", frame(n))
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / ".gitkeep").touch()
    monkeypatch.chdir(tmp_path / "out")
    cli("data", "synth", "../frames", ".")
    pairs = load_dataset(tmp_path / "out").pairs
    assert (len(pairs), len({(pair.input.rpartition("patient")[2][0], pair.split) for pair in pairs})) == (24, 4)


def stores(cache):
    return set(cache.glob("*.arrow"))


def test_the_store_of_data_that_has_changed_or_gone_is_removed_once_no_process_uses_it(data, cache, tmp_path):
    mine = shutil.copytree(data, tmp_path / "mine")
    in_use = load_dataset(mine)
    next(mine.rglob("*.png")).unlink()
    second = load_dataset(mine).store.path
    assert stores(cache) == {in_use.store.path, second}
    del in_use
    load_dataset(mine)
    assert stores(cache) == {second}
    for folder in mine.iterdir():
        shutil.rmtree(folder)
    assert {load_dataset(data).store.path} == stores(cache)


@pytest.mark.parametrize(("days", "left"), [(29, 2), (31, 1)])
def test_a_store_that_is_unused_for_30_days_is_removed(days, left, data, cache):
    def age(path, days):
        os.utime(path, (then := path.stat().st_mtime - days * 86400, then))

    unused, used = (load_dataset(data / name).store.path for name in ("Real-Overexp", "Real-Underexp"))
    age(used, 20)
    load_dataset(data / "Real-Underexp")
    age(used, 20)
    age(unused, days)
    (cache / f"{'0' * 16}.partial").write_text("what a killed build left")
    cache_module.remove_unneeded(cache)
    assert used in stores(cache) and len(stores(cache)) == left and not list(cache.glob("*.partial"))
