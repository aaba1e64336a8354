import re

import numpy as np
import pytest

from tests.search.made_up import RATE, SHORT, problems, swept
from tests.sweep.simulated import World, coverage, finished_study, share, verdicts
from tuner.search import finals
from tuner.search.events import Failed, Limits
from tuner.sweep import verdict
from tuner.sweep.verdict import judge


@pytest.mark.parametrize("finalists", [1, 2])
@pytest.mark.parametrize("faults", [("over",), ("over", "under")])
@pytest.mark.parametrize("groups", [3, 5, 20])
def test_the_interval_holds_the_true_gain_whatever_the_groups(groups, faults, finalists):
    world = World(groups, faults, finalists, gain=0.005, equal_groups=finalists == 2)
    assert coverage(world, verdicts(world, 600)) >= 0.93


@pytest.mark.parametrize(("seeds", "seed_luck"), [(2, 0.01), (3, 0.01), (5, 0.01), (3, 0)])
def test_among_equal_recipes_a_gain_is_seldom_claimed(seeds, seed_luck):
    assert share("better", verdicts(World(finalists=3, seeds=seeds, seed_luck=seed_luck), 400)) <= 0.025


@pytest.mark.parametrize(
    ("world", "outcome", "words"),
    [
        (World(gain=0.02), "better", "(95% interval"),
        (World(gain=0.02, finalists=2), "better", "(97.5% interval"),
        (World(gain=0.02, groups=60), "better", "3 seeds, 60 test frames"),
        (World(gain=-0.02), "worse", "Worse than the reference"),
        (World(gain=1e-4, seed_luck=0, groups=3), "no detectable difference", "3 groups of test frames are too few"),
        (World(gain=0.02, groups=2), "unconfirmed", "2 groups of test frames. That is too few"),
        (World(gain=0.02, seeds=0), "unconfirmed", "one seed"),
        (World(seed_luck=0), "reference wins", "No trial beat the reference"),
    ],
)
def test_each_outcome_is_reached_and_says_what_it_rests_on(world, outcome, words):
    (found,) = verdicts(world, 1)
    assert found.outcome == outcome and words in found.text


def test_a_reference_that_diverges_on_a_fresh_seed_gives_no_comparison():
    study, groups = finished_study(World(gain=0.02), np.random.default_rng(0))
    finals.reruns(study, study.trials[0])[1].apply(Failed(0, "NaN", diverged=True))
    found = judge(study, groups)
    assert found.outcome == "no comparison" and "A fresh seed diverged for trial 0" in found.text


@pytest.mark.parametrize("effect", [0, 0.02])
def test_the_discriminators_effect_is_not_flattered_by_picking_the_best_of_many_forks(effect, tmp_path):
    def curve(study, trial, epoch):
        luck = np.random.default_rng(abs(hash(tuple(v for v in trial.params.values() if v is not None)))).normal(
            0, 0.01
        )
        return 0.05 * epoch + (luck + effect * trial.timeline.has_adversary) * (epoch > 11)

    found, search = [], {"loss.delta": {"low": 0.01, "high": 1}}
    for seed in range(12):
        space = problems(
            tmp_path, recipe=SHORT | {"seed": 10 * seed}, search=search, finals={"seeds": 4, "candidates": 1}
        )
        study = swept(space, Limits(9), curve).state.studies["over"]
        found.append(float(re.search(r"by (\S+)", verdict._discriminator(study))[1]))
        assert sum(run.shared >= 11 for run in study.reruns) >= 4  # Only the last stage is trained twice.
    assert np.mean(found) == pytest.approx(effect, abs=0.005)


def test_without_fresh_seeds_the_discriminators_effect_is_not_claimed(tmp_path):
    study = swept(problems(tmp_path, recipe=SHORT, search=RATE), Limits(6)).state.studies["over"]
    assert "is not known" in verdict._discriminator(study)
