import pytest

from tests.support import cli
from tuner.config.duration import format_duration, parse_duration
from tuner.config.recipe_file import builtin_names, load_recipe, parse_assignments
from tuner.config.space_file import load_space
from tuner.config.timeline import unused_settings
from tuner.system.errors import InputError

CLEAN = "base: lmspec\nphase1: {lr: 0.0003, epochs: 10}\n"


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("baseline", (40, 30, 32, 8, 15, 1e-4, 1e-4, 1e-5)),
        ("paper-under", (50, 40, 32, 8, 20, 1e-4, 1e-4, 1e-5)),
        ("paper-combined", (50, 40, 32, 8, 20, 1e-4, 1e-4, 1e-5)),
        ("paper-over", (40, 30, 64, 32, 15, 2e-4, 2e-4, 2e-5)),
    ],
)
def test_the_papers_recipes_are_table_1_with_none_of_our_additions(name, row):
    r = load_recipe(name)
    one, two, d = r.phase1, r.phase2, r.discriminator
    assert (one.epochs, two.epochs, one.batch_size, two.batch_size, d.start_epoch, one.lr, two.lr, d.lr) == row
    assert tuple(r.loss.weights().values()) == (0.25, 0.25, 1, 0.25, 0)
    assert r.optimiser.model_dump() == {"name": "adam", "weight_decay": 0, "clip": None}
    assert (one.patches_an_epoch(100), two.patches_an_epoch(100)) == (1000, 600)
    assert not (
        r.early_stopping or r.model.identity_start or r.schedule.average or r.schedule.warmup or r.data.identity_share
    )


@pytest.mark.parametrize("name", builtin_names("recipe"))
def test_a_written_recipe_reads_back_the_same(name, tmp_path):
    (tmp_path / "r.yaml").write_text(load_recipe(name).to_yaml())
    assert load_recipe(tmp_path / "r.yaml") == load_recipe(name)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("0.0003", "3e-4").encode(),
        CLEAN.replace("0.0003", "'3E-4'").encode(),
        CLEAN.replace("10", "010").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        b"base: lmspec\nphase1.lr: 3e-4\nphase1.epochs: 10",
    ],
)
def test_a_recipe_as_people_save_it_equals_the_clean_one(content, tmp_path):
    (tmp_path / "r.yaml").write_bytes(content)
    assert load_recipe(tmp_path / "r.yaml") == load_recipe("lmspec", {"phase1.lr": 0.0003, "phase1.epochs": 10})


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("loss: {alpah: 1}", ["loss", "'alpah'", "Did you mean alpha?"]),
        ("phase1.batchsize: 8", ["Did you mean phase1.batch_size?"]),
        ("seed: 1\nseed: 2", ["line 2", "seed is given twice"]),
        ("loss: {beta: 1}\nloss.beta: 2", ["loss.beta is given twice"]),
        ("discriminator: {start_epoch: 30}", ["discriminator.start_epoch", "(30)", "below phase2.epochs"]),
        ("loss: {alpha: 0, beta: 0, gamma: 0, delta: 0}", ["loss", "all 0"]),
        ("phase1: {lr: -1}", ["phase1.lr", "greater than 0", "-1"]),
        ("phase1: {lr: .nan}", ["phase1.lr"]),
        ("phase1: {epochs: yes}", ["phase1.epochs", "expected a number"]),
        ("phase1: {patch: 100}", ["phase1.patch", "multiple of 8", "100"]),
        ("per_subset: {ovre: {seed: 1}}", ["per_subset", "'ovre'"]),
        ("per_subset: {over: {loss.alpah: 1}}", ["Did you mean loss.alpha?"]),
        ("optimizer: {name: muon}", ["Did you mean optimiser?"]),
        ("optimiser: {name: sgd}", ["optimiser.name", "'adam' or 'muon'"]),
        ("optimiser: {clip: 0}", ["optimiser.clip", "greater than 0"]),
        ("phase1: {patches_per_image: null}", ["phase1", "one of patches and patches_per_image"]),
        ("base: baselin", ["Did you mean baseline?"]),
        ("base: r.yaml", ["its own base"]),
        ("loss:\n\talpha: 1", ["line 2", "not tabs"]),
        ("seed: !!python/object/apply:os.getpid []", ["python/object"]),
        ("", ["is empty"]),
    ],
)
def test_a_mistake_is_named_and_nothing_starts(text, parts, tmp_path, data):
    (tmp_path / "r.yaml").write_text(text)
    message = cli(
        "train", tmp_path / "r.yaml", "--data", data, "--subset", "over", "--out", tmp_path / "m", code=2
    ).stderr
    assert all(part in message for part in ["r.yaml", *parts]), message
    assert len(message.splitlines()) == 1
    assert not (tmp_path / "m").exists()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "limit"), [("#" * 1_000_001, "1 MB"), (BOMB, "100,000"), ("a: &a [*a]", "100,000")], ids=range(3)
)
def test_huge_yaml_is_refused_by_its_limit(text, limit, tmp_path):
    (tmp_path / "s.yaml").write_text(text)
    assert limit in cli("sweep", tmp_path / "s.yaml", "--data", tmp_path, code=2).stderr


@pytest.mark.parametrize("off", [{"loss.delta": 0}, {"phase2.epochs": 0}])
def test_any_start_epoch_is_accepted_without_a_discriminator(off):
    assert not load_recipe("baseline", {"discriminator.start_epoch": 99, **off}).adversarial


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("phase1: {patches: 800}", {}, 800),
        ("phase1: {patches: 800}", {"phase1.patches_per_image": 2}, 200),
        ("phase1: {patches: 800}", {"phase1.lr": 1, "phase2.patches_per_image": 2}, 800),
        ("phase1: {patches: 800, patches_per_image: 3}", {}, 300),
        ("phase1.patches_per_image: 3\nphase1.patches: 800", {}, 800),
        ("base: compact\nphase1: {patches_per_image: 3}", {}, 300),
        ("base: compact\nphase1: {patches_per_image: 3}", {"phase1.patches": 50}, 50),
    ],
)
def test_whichever_size_of_an_epoch_is_set_last_counts(text, settings, expected, tmp_path):
    (tmp_path / "r.yaml").write_text(text)
    recipe = load_recipe(tmp_path / "r.yaml", settings)
    (tmp_path / "again.yaml").write_text(recipe.to_yaml())
    assert recipe.phase1.patches_an_epoch(100) == expected
    assert load_recipe(tmp_path / "again.yaml") == recipe


def test_a_recipe_can_differ_by_subset_and_each_layer_above_it_still_wins(tmp_path):
    (tmp_path / "a.yaml").write_text("seed: 1\nper_subset: {combined: {seed: 2, loss.beta: 5, loss.gamma: 6}}")
    (tmp_path / "b.yaml").write_text("base: a.yaml\nloss: {beta: 7}")
    (tmp_path / "s.yaml").write_text("recipe: b.yaml\nsearch: {phase1.lr: [1, 2]}")
    recipes = {subset: load_recipe(tmp_path / "b.yaml", subset=subset) for subset in (None, "over", "combined")}
    found = [(recipe.seed, recipe.loss.beta, recipe.loss.gamma) for recipe in recipes.values()]
    assert found == [(1, 7, 1), (1, 7, 1), (2, 7, 6)]
    assert load_recipe(tmp_path / "b.yaml", {"seed": 3}, "combined").seed == 3
    assert load_space(tmp_path / "s.yaml").studies["combined"].base == recipes["combined"]


def test_a_longer_recipe_keeps_the_shape_of_its_schedule():
    recipe = load_recipe("baseline", {"early_stopping.patience": 3, "schedule.average": 0.99})
    changed = dict(recipe.longer(2.5).settings().items() - recipe.settings().items())
    assert changed.pop("schedule.average") ** 2.5 == pytest.approx(0.99)
    assert changed == {
        "phase1.epochs": 100,
        "phase1.halve_every": 50,
        "phase2.epochs": 75,
        "phase2.halve_every": 25,
        "discriminator.start_epoch": 38,
        "early_stopping.patience": 8,
    }


@pytest.mark.parametrize("name", builtin_names("recipe"))
def test_every_recipe_can_be_stretched_by_any_factor_and_1_changes_nothing(name):
    recipe = load_recipe(name)
    assert recipe.longer(1) == recipe
    assert all(recipe.longer(tenths / 10).adversarial == recipe.adversarial for tenths in range(10, 50))


def test_an_empty_base_is_the_default(tmp_path):
    (tmp_path / "r.yaml").write_text("base:\nloss: {gamma: 0}")
    assert load_recipe(tmp_path / "r.yaml") == load_recipe("lmspec")


def test_set_reads_values_as_yaml():
    settings = parse_assignments(["phase1.lr=1e-3", "early_stopping.patience = 3", "model.name=compact"])
    recipe = load_recipe("baseline", settings)
    assert (recipe.phase1.lr, recipe.early_stopping.patience, recipe.model.name) == (0.001, 3, "compact")
    assert recipe.changed(parse_assignments(["early_stopping=null"])).early_stopping is None
    with pytest.raises(InputError, match="KEY=VALUE"):
        parse_assignments(["phase1.lr"])


def test_settings_that_came_too_late_are_pointed_out():
    recipe = load_recipe("baseline")
    assert "phase 1" in unused_settings(recipe, 40)
    assert "before the discriminator" in unused_settings(recipe, 55)
    assert unused_settings(recipe, 56) is None


def test_durations_need_a_unit_and_read_back():
    assert [parse_duration(text) for text in ("90s", "1.5h", "1d12h", "30 min")] == [90, 5400, 129600, 1800]
    assert [parse_duration(format_duration(seconds)) for seconds in (5, 125, 7260)] == [5, 125, 7260]
    for text in ("12", "0h", "-1h", "1 month"):
        with pytest.raises(ValueError, match="length of time"):
            parse_duration(text)
