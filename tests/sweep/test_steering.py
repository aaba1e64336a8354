"""Changing a sweep's course, and carrying what it learned to another."""

import shlex

import pytest

from tests.search.made_up import hill
from tests.support import TINY, cli, cli_json, snapshot, without_ray, write_space
from tuner.api.requests import SweepRequest
from tuner.api.sweeps import open_sweep
from tuner.config.recipe_file import load_recipe
from tuner.config.space_file import load_space
from tuner.config.yaml_text import dump_yaml
from tuner.search.events import Limits
from tuner.search.simulation import in_memory, simulate
from tuner.sweep.creation import limits_for
from tuner.sweep.edges import widening
from tuner.sweep.problems import problems_of

BRIEF = {"phase1.epochs": 2, "phase2.epochs": 0}
RATE = {"phase1.lr": {"low": 1e-3, "high": 1e-2, "log": True}}


def run(*arguments, code=0):
    with without_ray():
        return cli(*arguments, code=code)


def rows(sweep):
    return cli_json("trials", sweep, "--subset", "over", "--format", "json")


def written(path, **content):
    path.write_text(dump_yaml(content))
    return path


def test_a_new_space_keeps_every_trial_and_new_ones_follow_it(small, tmp_path):
    before = rows(small)
    search = {"phase1.lr": {"low": 2e-2, "high": 3e-2, "log": True}, "loss.beta": [0.05, 1.5]}
    space = written(tmp_path / "new.yaml", search=search, trials=6)
    run("resume", small, "--space", space)
    old, new = rows(small)[:3], rows(small)[3:]
    assert [(row["phase1.lr"], row["loss.beta"]) for row in old] == [(row["phase1.lr"], 0.2) for row in before]
    assert all(now["epochs"] == now["position"] >= then["epochs"] for now, then in zip(old, before))
    assert len(new) == 3 and all(2e-2 <= row["phase1.lr"] <= 3e-2 and row["loss.beta"] in (0.05, 1.5) for row in new)
    journal = (small / "journal.log").read_bytes()
    for again in (["--space", space], []):
        run("resume", small, *again)
    assert (small / "journal.log").read_bytes() == journal
    cli("report", small)


def test_the_first_file_can_be_edited_and_given_again_though_set_changed_its_recipe(data, tmp_path):
    space = write_space(tmp_path / "s.yaml", BRIEF, search=RATE, trials=2)
    run("sweep", space, "--data", data, "--out", out := tmp_path / "out", "--subsets", "over", "--set", "seed=5")
    write_space(space, BRIEF, search=RATE | {"loss.gamma": [2, 3]}, trials=2)
    assert "--trials 4" in run("resume", out, "--space", space).stderr
    run("resume", out, "--trials", 3)
    assert [row["loss.gamma"] > 1 for row in rows(out)] == [False, False, True]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"recipe": {"base": "compact", **TINY, **BRIEF, "loss.gamma": 2}}, "differs from the sweep's in loss.gamma"),
        ({"rungs": {"phase1": [2]}}, "rungs: these cannot change"),
        ({"grid": {"loss.beta": [1, 2]}}, "cannot become the other kind"),
        ({"search": {"phase2.lr": [1e-3, 1e-4]}}, "can have no effect"),
        ({"search": {"model.name": ["compact", "Missing"]}}, "Missing"),
        ({"try": [{"seed": 3}]}, "try, entry 1: seed cannot differ"),
        ({"try": [{"phase1.lr": 1e-3}, {"phase1.lr": -1}]}, "try, entry 2: phase1.lr"),
        ({"try": [{"discriminator.lr": 0.5}]}, "can have no effect"),
    ],
)
def test_a_space_that_would_spoil_the_comparison_changes_nothing(content, cause, small, tmp_path):
    before = snapshot(small)
    assert cause in run("resume", small, "--space", written(tmp_path / "new.yaml", **content), code=2).stderr
    assert snapshot(small) == before


def test_recipes_to_try_run_first_and_once_even_beyond_the_limit_and_the_ranges(data, tmp_path):
    entries = [{"phase1.lr": "7e-4"}, {"loss": {"gamma": 2}}, {"phase1.lr": TINY["phase1.lr"]}]
    space = write_space(tmp_path / "s.yaml", BRIEF, search=RATE, trials=4, **{"try": entries})
    run("sweep", space, "--data", data, "--out", out := tmp_path / "out", "--subsets", "over")
    run("resume", out, "--space", written(tmp_path / "more.yaml", **{"try": [entries[0], {"phase1.lr": 5e-3}]}))
    assert [row["role"] for row in rows(out)] == ["reference", "by hand", "by hand", "proposal", "by hand"]
    tried = [(row["phase1.lr"], row["loss.gamma"]) for row in rows(out) if row["role"] == "by hand"]
    assert tried == [(7e-4, 1), (TINY["phase1.lr"], 2), (5e-3, 1)]


def test_fixed_recipes_can_be_added_but_not_changed(data, tmp_path):
    recipes = {"plain": {}, "bright": {"loss.beta": 2}}
    space = write_space(tmp_path / "s.yaml", BRIEF, recipes=recipes)
    run("sweep", space, "--data", data, "--out", out := tmp_path / "out", "--subsets", "over")
    write_space(space, BRIEF, recipes=recipes | {"fast": {"phase1.lr": 5e-3}})
    assert "fast, separate" in run("resume", out, "--space", space).stdout
    assert [(row["name"], row["epochs"]) for row in rows(out)] == [("plain", 2), ("bright", 2), ("fast", 2)]
    write_space(space, BRIEF, recipes=recipes | {"fast": {"phase1.lr": 6e-3}})
    assert "fast is missing or has changed" in run("resume", out, "--space", space, code=2).stderr


def test_a_sweep_from_another_begins_at_its_best_and_outlives_it(small, data, tmp_path):
    leader = max(rows(small), key=lambda row: (row["position"], row["validation_ssim"]))
    space = write_space(
        tmp_path / "s.yaml", BRIEF | {"phase1.lr": 1e-4}, search=RATE | {"loss.beta": [0.2, 1]}, trials=2
    )
    run("sweep", space, "--data", data, "--out", out := tmp_path / "out", "--subsets", "over", "--from", small)
    assert (rows(out)[1]["phase1.lr"], rows(out)[1]["loss.beta"]) == (leader["phase1.lr"], 0.2)
    small.rename(tmp_path / "gone")
    run("resume", out, "--trials", 3)
    assert "not a sweep folder" in run("sweep", space, "--data", data, "--from", small, code=2).stderr


def test_any_trial_can_be_exported_and_trains_to_its_own_scores(small, data, tmp_path):
    trial = min(rows(small)[1:], key=lambda row: row["position"])
    cli("export", small, "--subset", "over", "--trial", trial["trial"], "-o", recipe := tmp_path / "r.yaml")
    assert "was not trained to its end" in recipe.read_text()
    assert load_recipe(recipe).phase1.lr == trial["phase1.lr"]
    printed = cli("train", recipe, "--data", data, "--subset", "over", "--out", tmp_path / "model").stderr
    assert f"{trial['validation_ssim']:.4f}"[:5] in printed
    assert "has no trial 99" in cli("export", small, "--subset", "over", "--trial", 99, code=2).stderr


def advice(data, tmp_path, search, curve):
    space = write_space(tmp_path / "s.yaml", BRIEF, search=search, trials=16)
    folder, _ = SweepRequest(space, data, tmp_path / "out", ["over"]).planned()
    ledger = in_memory(problems_of(folder.space, folder.manifest.data.sizes), Limits(16))
    list(simulate(ledger, 2, curve))
    return widening(folder, ledger.state)


@pytest.mark.parametrize(
    ("low", "high", "edge"), [(1e-5, 3e-4, "upper edge of phase1.lr"), (3e-3, 1e-1, "lower edge"), (1e-4, 1e-2, None)]
)
def test_only_an_edge_that_holds_the_search_back_is_named(low, high, edge, data, tmp_path):
    search = {"phase1.lr": {"low": low, "high": high, "log": True}, "loss.beta": {"low": 0.1, "high": 1}}
    found = advice(data, tmp_path, search, hill)
    assert [edge in note for note in found.notes] == [True] if edge else found is None


@pytest.mark.parametrize(
    ("key", "values", "sign", "wider"),
    [
        ("phase1.batch_size", [2, 4, 8], 1, "2, 4, 8, 16"),
        ("phase1.batch_size", [1, 2, 4], -1, None),
        ("model.args.width", [16, 32, 64], 1, "16, 32, 64, 128"),
        ("schedule.average", {"low": 0.5, "high": 0.9}, 1, "0.5 to 0.94"),
        ("loss.alpha", {"low": 0, "high": 1}, -1, None),
        ("phase1.patch", {"low": 24, "high": 48, "step": 8}, -1, "16 to 48, step 8"),
    ],
)
def test_advice_stays_within_what_a_setting_allows(key, values, sign, wider, data, tmp_path):
    found = advice(
        data,
        tmp_path,
        RATE | {key: values},
        lambda _, trial, epoch: sign * (trial.params[key] or 0) + 1e-6 * trial.number,
    )
    assert found.notes[0].endswith(f" to {wider}.") if wider else found is None


def test_the_closing_summary_gives_a_command_that_widens_the_range(data, tmp_path):
    search = {"phase1.lr": {"low": 3e-4, "high": 3e-3, "log": True}}
    space = write_space(
        tmp_path / "s.yaml", BRIEF | {"phase1.lr": 1e-3, "phase1.patches": 40}, search=search, trials=10
    )
    closing = run("sweep", space, "--data", data, "--out", out := tmp_path / "out", "--subsets", "over").stdout
    assert "upper edge of phase1.lr holds the search back" in closing
    run(*shlex.split(closing.splitlines()[-1])[1:])
    assert open_sweep(out).champions()["over"].recipe.phase1.lr > 3e-3


def test_a_limit_of_the_users_replaces_a_built_in_spaces_but_not_one_that_they_wrote(tmp_path):
    builtin, own = load_space("compact"), load_space(write_space(tmp_path / "s.yaml", trials=8))
    assert limits_for(builtin, Limits(), Limits(seconds=60)) == Limits(None, 60)
    assert limits_for(builtin, Limits(builtin.trials), Limits(seconds=60)) == Limits(None, 60)
    assert limits_for(builtin, Limits(None, 60), Limits()) == Limits(None, 60)
    assert limits_for(builtin, Limits(5), Limits(seconds=60)) == Limits(5, 60)
    assert limits_for(own, Limits(), Limits(seconds=60)) == Limits(8, 60)
