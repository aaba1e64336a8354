import pytest

from tests.search.made_up import SIZES
from tests.support import cli
from tuner.config.recipe_file import builtin_names, load_recipe
from tuner.config.space import Space
from tuner.config.space_file import load_space
from tuner.config.yaml_text import dump_yaml, parse_yaml
from tuner.report.influence import influences
from tuner.search.events import Limits
from tuner.search.simulation import in_memory, simulate
from tuner.sweep.problems import problems_of
from tuner.system.errors import InputError


def test_the_paper_space_contains_table_1_and_has_its_tuned_recipes_as_references():
    space = load_space("paper")
    assert set(space.search) == {
        *(f"loss.{name}" for name in ("alpha", "beta", "gamma", "delta")),
        *(f"phase{n}.{name}" for n in (1, 2) for name in ("lr", "batch_size")),
        *("discriminator.lr", "discriminator.start_epoch"),
    }
    for name in ("baseline", "paper-over", "paper-under"):
        for key, d in space.search.items():
            value = load_recipe(name).settings()[key]
            assert value in d.choices if d.choices else d.low <= value <= d.high
    for subset, study in space.studies.items():
        assert study.base.early_stopping
        assert study.base.changed({"early_stopping": None}) == load_recipe(f"paper-{subset}")


def test_the_ablation_space_is_table_2_and_the_fast_recipe():
    study = load_space("ablation").studies["over"]
    recipes = [study.base.changed(settings) for settings in study.fixed.values()]
    assert recipes == [load_recipe(name) for name in ("lmspec", "baseline", "paper-over", "lmspec-fast")]


@pytest.mark.parametrize("name", builtin_names("space"))
def test_a_space_survives_being_stored_and_being_typed_again(name, tmp_path):
    space = load_space(name)
    assert Space.checked(parse_yaml(dump_yaml(space.model_dump(mode="json")), ""), "") == space
    (tmp_path / f"{name}.yaml").write_text(dump_yaml(space.as_typed(space.trials, space.budget)))
    assert load_space(tmp_path / f"{name}.yaml") == space.model_copy(update={"has_default_limits": False})


def test_set_holds_for_every_study_and_leaves_the_search():
    space = load_space("paper", {"phase1.batch_size": 4, "loss.delta": 0})
    assert {study.base.phase1.batch_size for study in space.studies.values()} == {4}
    assert set(space.search) == {"loss.alpha", "loss.beta", "loss.gamma", "phase1.lr", "phase2.lr", "phase2.batch_size"}


def test_the_fast_space_searches_what_the_papers_does_on_the_papers_method():
    space = load_space("lmspec-fast")
    assert space.search.keys() == load_space("paper").search.keys()
    recipe = load_recipe("lmspec-fast")
    assert recipe.model.name == "lmspec" and recipe.adversarial
    assert min(recipe.loss.alpha, recipe.loss.beta, recipe.loss.gamma) > 0
    assert space.studies["under"].base.changed({"early_stopping": None}) == recipe


def test_setting_an_epochs_size_takes_its_rival_out_of_the_search(tmp_path):
    (tmp_path / "s.yaml").write_text("search: {phase1.patches_per_image: [1, 2], loss.beta: [1, 2]}")
    assert list(load_space(tmp_path / "s.yaml", {"phase1.patches": 9}).search) == ["loss.beta"]


@pytest.mark.parametrize(
    ("base", "search"),
    [
        ("baseline", "optimiser.name: [adam, muon], optimiser.weight_decay: {low: 0.01, high: 1, log: true}"),
        ("baseline", "optimiser.clip: {low: 0.01, high: 1, log: true}, phase1.patches: {low: 10, high: 99}"),
        ("baseline", "optimiser.clip: [null, 0.1, 1], phase2.patches: [10, 20, 30, 40, 50, 60, 70]"),
        ("compact", "phase1.patches_per_image: {low: 1, high: 30}, optimiser.clip: [0.1, null]"),
    ],
)
def test_settings_that_the_reference_leaves_unset_can_be_searched(base, search, tmp_path):
    (tmp_path / "s.yaml").write_text(f"recipe: {base}\nsearch: {{{search}}}")
    space, sizes = load_space(tmp_path / "s.yaml"), {"train": 9, "test_megapixels": 1}
    ledger = in_memory({"over": problems_of(space, {"over": sizes, "under": sizes})["over"]}, Limits(14))
    list(simulate(ledger, 2, lambda _, trial, epoch: epoch + trial.number % 5, lambda *_: 1))
    study = ledger.state.studies["over"]
    recipes = [space.studies["over"].base.changed(trial.params) for trial in study.searched]
    assert recipes[0] == load_recipe(base, subset="over")
    assert all(len({recipe.settings()[key] for recipe in recipes[1:]}) > 1 for key in space.search)
    groups = influences(study, space.search, study.trials[0])
    charts = {each.setting: each.chart for group in groups for each in group.influences}
    assert all(charts[key] for key, dimension in space.search.items() if not dimension.choices)


def test_a_grid_is_every_combination(tmp_path):
    (tmp_path / "s.yaml").write_text("grid: {loss.gamma: [0, 1], phase1.lr: [1e-4, 1e-3]}")
    fixed = load_space(tmp_path / "s.yaml").studies["under"].fixed
    assert [(s["loss.gamma"], s["phase1.lr"]) for s in fixed.values()] == [(0, 1e-4), (0, 1e-3), (1, 1e-4), (1, 1e-3)]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("search: {phase1.lr: {low: 0, high: 1, log: true}}", ["search.phase1.lr", "needs low > 0, but low is 0"]),
        ("search: {loss.alpha: {low: 2, high: 1}}", ["search.loss.alpha", "low is 2 and high is 1"]),
        ("search: {loss.alpha: {low: 2}}", ["needs high"]),
        ("search: {loss.alpha: 2}", ["a list of values"]),
        ("search: {loss.alfa: [1, 2]}", ["Did you mean loss.alpha?"]),
        ("search: {loss.alpha: {lo: 1, high: 2}}", ["Did you mean low?"]),
        ("search: {discriminator.start_epoch: {low: 5, high: 40}}", ["discriminator.start_epoch", "40"]),
        ("search: {phase1.batch_size: [8, 0]}", ["phase1.batch_size", "it is 0"]),
        ("search: {phase1.batch_size: {low: 1.5, high: 8}}", ["phase1.batch_size", "1.5"]),
        ("search: {phase1.epochs: [5, 10]}", ["cannot be searched"]),
        ("search: {loss.alpha: [0, 1], loss.beta: [0, 1], loss.gamma: [0, 1]}", ["all 0"]),
        ("search: {loss.alpha: [1, 2]}\ntrails: 3", ["Did you mean trials?"]),
        ("search: {loss.alpha: [1, 2]}\nbudget: 12", ["budget", "its unit"]),
        ("search: {loss.alpha: [1, 2]}\nper_subset: {ovre: {}}", ["per_subset", "'ovre'"]),
        ("search: {loss.alpha: [1, 2]}\ngrid: {seed: [1]}", ["search and grid"]),
        ("search: {phase1.patches: [8, 9], phase1.patches_per_image: [1, 2]}", ["replace each other"]),
        ("search: {optimiser.name: {low: 0, high: 1}}", ["not a number"]),
        ("trials: 3", ["has none"]),
    ],
)
def test_a_mistake_is_named_and_nothing_starts(text, parts, tmp_path, data):
    (tmp_path / "s.yaml").write_text(text)
    message = cli("sweep", tmp_path / "s.yaml", "--data", data, "--out", tmp_path / "out", code=2).stderr
    assert all(part in message for part in ["s.yaml", *parts]), message
    assert not (tmp_path / "out").exists()


def test_quoted_choices_are_numbers(tmp_path):
    (tmp_path / "s.yaml").write_text("search: {phase1.lr: ['1e-4', 2e-4]}")
    assert load_space(tmp_path / "s.yaml").search["phase1.lr"].choices == (0.0001, 0.0002)


@pytest.mark.parametrize("name", ["paper", "lmspec-fast", "compact", "quick", "demo"])
def test_a_built_in_spaces_reference_lies_inside_it(name):
    space = load_space(name)
    for key, d in space.search.items():
        value = space.studies["over"].base.settings()[key]
        assert value in d.choices if d.choices else d.low <= value <= d.high, key


@pytest.mark.parametrize("kind", ["search", "grid", "recipes"])
@pytest.mark.parametrize(
    ("key", "values", "cause", "reason"),
    [
        ("discriminator.lr", [1e-5, 1e-4], {"loss.delta": 0}, "loss.delta is 0"),
        ("phase2.lr", [1e-5, 1e-4], {"phase2.epochs": 0}, "phase2.epochs is 0"),
        ("loss.delta", [0.1, 0.2], {"phase2.epochs": 0}, "phase2.epochs is 0"),
        ("phase1.halve_every", [5, 10], {"schedule.decay": "cosine"}, "schedule.decay is cosine"),
        ("phase1.halve_every", [5, 10], {"phase1.epochs": 5}, "before the first halving"),
    ],
)
def test_varying_a_setting_without_effect_is_refused_unless_set_caused_that(kind, key, values, cause, reason, tmp_path):
    varied = {str(v): {key: v} for v in values} if kind == "recipes" else {key: values, "loss.beta": [1, 2]}
    (path := tmp_path / "s.yaml").write_text(dump_yaml({"recipe": cause, kind: varied}))
    with pytest.raises(InputError, match=f"{key} is varied, but can have no effect, because .*{reason}"):
        load_space(path)
    path.write_text(dump_yaml({kind: varied}))
    assert load_space(path, on_note=pytest.fail)
    space = load_space(path, cause, (notes := []).append)
    assert key in notes[0] and reason in notes[0]
    assert key not in space.search and len(space.studies["over"].fixed) == 2 * (kind != "search")


def test_a_setting_without_effect_in_one_study_is_not_searched_there(data, tmp_path):
    search = {"discriminator.lr": [1e-5, 1e-4], "loss.beta": [1, 2]}
    (path := tmp_path / "s.yaml").write_text(dump_yaml({"per_subset": {"over": {"loss.delta": 0}}, "search": search}))
    problems = problems_of(load_space(path), SIZES)
    assert (list(problems["over"].dimensions), list(problems["under"].dimensions)) == (["loss.beta"], list(search))
    refusal = cli("sweep", path, "--data", data, "--subsets", "over", "--trials", 4, code=2).stderr
    assert "discriminator.lr is searched, but can have no effect in the over study" in refusal
