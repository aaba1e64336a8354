import itertools

import numpy as np
import pytest

from tests.support import cli, cli_json, frame, save
from tuner.data.exposure import simulate_both_faults


@pytest.mark.parametrize("greater", ["over", "under"])
@pytest.mark.parametrize("seed", range(10))
def test_one_part_is_brighter_another_darker_and_the_border_stays_black(seed, greater):
    good = np.pad(frame(seed), [(8, 8), (8, 8), (0, 0)], constant_values=4)
    made = simulate_both_faults(good, greater, np.random.default_rng(seed))
    ratio = (made.mean(2) / good.mean(2))[8:-8, 8:-8]
    assert np.quantile(ratio, 0.03) < 0.85 and np.quantile(ratio, 0.97) > 1.1
    assert (made[:8] == 4).all() and (made[:, -8:] == 4).all()


def test_pairs_with_both_faults_come_beside_the_others_and_pass_the_checks(tmp_path):
    for seed in range(20):
        save(tmp_path / "frames" / f"{seed}.png", frame(seed))
    cli("data", "synth", tmp_path / "frames", tmp_path / "pairs", "--both", 0.5)
    assert "Left out" not in cli("data", "check", tmp_path / "pairs").stderr
    found = cli_json("data", "check", tmp_path / "pairs", "--json")
    assert [sum(of[split] for split in ("train", "validation", "test")) for of in found.values()] == [30, 30]


def test_neighbouring_frames_of_a_video_share_a_split(tmp_path):
    for shot, step in itertools.product(range(10), range(4)):
        save(tmp_path / "frames" / f"{shot}-{step}.png", frame(shot) + np.uint8(step))
    cli("data", "synth", tmp_path / "frames", tmp_path / "pairs")
    places = {(path.name[0], path.parts[-3]) for path in (tmp_path / "pairs").rglob("*.png")}
    assert len(places) == 10 and len({split for _, split in places}) == 3


def test_unscaled_12_bit_frames_are_refused(tmp_path):
    for seed in range(3):
        save(tmp_path / "frames" / f"{seed}.png", frame(seed)[..., 0].astype(np.uint16) * 16)
    assert "low 12 of its 16 bits" in cli("data", "synth", tmp_path / "frames", tmp_path / "pairs", code=2).stderr
