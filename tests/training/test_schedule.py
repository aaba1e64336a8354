import pytest

from tuner.config.recipe_file import load_recipe
from tuner.training.schedule import Progress, lr_factor


def epochs_trained(recipe, score):
    progress, trained = Progress(), []
    while not progress.finished(recipe):
        trained.append(progress.position + 1)
        progress = progress.after(recipe, score(trained[-1]))
    return trained


def test_without_early_stopping_every_epoch_is_trained():
    assert epochs_trained(load_recipe("baseline"), lambda _: 0.5) == list(range(1, 71))


@pytest.mark.parametrize("delta", [0, 0.25])
def test_patience_in_phase_2_counts_from_the_discriminators_start(delta):
    recipe = load_recipe("baseline", {"early_stopping.patience": 3, "loss.delta": delta})
    assert epochs_trained(recipe, lambda _: 0.5) == [1, 2, 3, 4, *range(41, 59)]


def test_small_gains_count_once_they_add_up_to_min_delta():
    recipe = load_recipe("baseline", {"early_stopping": {"patience": 4, "min_delta": 0.01}, "phase2.epochs": 0})
    assert len(epochs_trained(recipe, lambda epoch: 0.003 * epoch)) == 40
    assert len(epochs_trained(recipe, lambda epoch: 0.002 * epoch)) == 5


def test_the_papers_rates_halve_every_20_and_every_10_epochs():
    recipe = load_recipe("baseline")
    assert [lr_factor(recipe, recipe.phase1, epoch) for epoch in (0, 19.9, 20, 39)] == [1, 1, 0.5, 0.5]
    assert [lr_factor(recipe, recipe.phase2, epoch) for epoch in (9.9, 10, 20)] == [1, 0.5, 0.25]


def test_cosine_decay_follows_the_warm_up():
    recipe = load_recipe("baseline", {"schedule.decay": "cosine", "schedule.warmup": 0.1})
    assert [lr_factor(recipe, recipe.phase1, epoch) for epoch in (2, 4, 22, 40)] == pytest.approx([0.5, 1, 0.5, 0])
