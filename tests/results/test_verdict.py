from collections import Counter

import numpy as np
import pytest

from tests.search.made_up import RATE, problems
from tuner.epoch import Epoch
from tuner.results.verdict import CONFIDENCE, judge
from tuner.search import finals
from tuner.search.events import Birth, Scored, Trained
from tuner.search.state import Study


def verdicts(tmp_path, seeds, seed_luck, image_luck, gain=0.0, sweeps=600):
    """Finals among three challengers and the reference. A seed's luck shows on validation and on test alike."""
    recipe = {"phase1.epochs": 1, "phase2.epochs": 0}
    problem = problems(
        tmp_path, recipe=recipe, search=RATE, finals={"candidates": 3, "seeds": seeds} if seeds else None
    )["over"]
    random, outcomes = np.random.default_rng(0), Counter()
    for _ in range(sweeps):
        study, tests = Study("over", problem), {}
        for number in range(4):
            study.add(Birth("proposal" if number else "reference", {}), 1).apply(
                Trained(0, Epoch(1, 1, random.random()))
            )
        for origin in range(4):
            images = random.normal(0, image_luck, 40)
            for run in [study.add(Birth("final", {}, origin=origin), 1) for _ in range(seeds)] or [
                study.trials[origin]
            ]:
                level = gain * bool(origin) + random.normal(0, seed_luck)
                run.apply(Trained(0, Epoch(1, 1, level)))
                tests[run] = list(level + images + random.normal(0, 0.002, 40))
        for run, _ in finals.unscored(study):
            run.apply(Scored(0, {"over": {"ssim": tests[run], "psnr": tests[run]}}))
        outcomes[judge(study).outcome] += 1
    return {outcome: count / sweeps for outcome, count in outcomes.items()}


@pytest.mark.parametrize(
    ("seeds", "seed_luck", "image_luck"), [(2, 0.01, 0.001), (3, 0.01, 0.01), (5, 0.01, 0), (3, 0, 0.02)]
)
def test_among_equal_recipes_a_gain_is_claimed_no_more_often_than_the_level_allows(
    seeds, seed_luck, image_luck, tmp_path
):
    shares = verdicts(tmp_path, seeds, seed_luck, image_luck)
    assert shares.get("better", 0) <= (1 - CONFIDENCE) / 2
    assert shares.get("no detectable difference", 0) + shares["reference wins"] > 0.94


def test_a_real_gain_is_found(tmp_path):
    assert verdicts(tmp_path, 3, 0.002, 0.005, gain=0.02, sweeps=100)["better"] > 0.8


def test_one_seed_confirms_nothing(tmp_path):
    assert verdicts(tmp_path, 0, 0.001, 0.001, gain=2, sweeps=20) == {"unconfirmed": 1}
