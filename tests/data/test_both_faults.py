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
    assert np.quantile(ratio, 0.05) < 0.85 and np.quantile(ratio, 0.95) > 1.1
    assert (made[:8] == 4).all() and (made[:, -8:] == 4).all()


def test_pairs_with_both_faults_come_beside_the_others_and_pass_the_checks(tmp_path):
    for seed in range(20):
        save(tmp_path / "frames" / f"{seed}.png", frame(seed))
    cli("data", "synth", tmp_path / "frames", tmp_path / "pairs", "--both", 0.5)
    assert "Left out" not in cli("data", "check", tmp_path / "pairs").stderr
    found = cli_json("data", "check", tmp_path / "pairs", "--json")
    assert [sum(of[split] for split in ("train", "validation", "test")) for of in found.values()] == [30, 30]
