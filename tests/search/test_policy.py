import itertools
import math
import statistics

import pytest

from tests.search.made_up import RATE, SHORT, SIZES, hill, problems, swept
from tuner.config.duration import parse_duration
from tuner.config.space_file import load_space
from tuner.search import finals, sampler
from tuner.search.events import Birth, Failed, Limited, Limits, Plan, Scored, Trained
from tuner.search.policy import next_jobs
from tuner.search.simulation import in_memory, simulate
from tuner.sweep.advice import budget_for_finals, budget_to_search, search_notes
from tuner.sweep.problems import problems_of
from tuner.training.epoch import Epoch

PLAIN = SHORT | {"loss.delta": 0}


def test_the_search_starts_at_the_reference_finds_the_hill_and_finishes_few_trials(tmp_path):
    state = swept(problems(tmp_path, recipe=PLAIN, search=RATE), Limits(30)).state
    study = state.studies["over"]
    assert len(study.searched) == 30
    assert study.trials[0].params == {"phase1.lr": 1e-4, "loss.alpha": 0.25, "early_stopping": None}
    assert study.trials[0].complete
    assert 6e-4 < finals.champion(state, study).params["phase1.lr"] < 1.6e-3
    assert study.epochs < 30 * 15 / 3


def test_a_beaten_reference_trains_beside_the_last_leader_so_that_no_worker_is_idle(tmp_path):
    ledger = in_memory(problems(tmp_path, recipe=PLAIN, search=RATE, rungs={"phase1": [2]}), Limits(8))
    moments = list(simulate(ledger, 2, hill))
    assert ledger.state.studies["over"].reference.complete
    assert len(moments) >= 0.9 * 2 * moments[-1].time


LATE = RATE | {"phase2.lr": {"low": 1e-5, "high": 1e-2, "log": True}}


def test_the_shortest_search_still_forks(tmp_path):
    study = swept(problems(tmp_path, recipe=PLAIN, search=LATE), Limits(5)).state.studies["over"]
    assert len(study.having("fork")) == 1


def test_proposals_do_not_depend_on_the_unit_or_the_origin_of_the_scores(tmp_path):
    def stretched(study, trial, epoch):
        return 8 * hill(study, trial, epoch) - 3

    space = problems(tmp_path, recipe=PLAIN, search=RATE, rungs={"phase1": [2, 5]})
    ours, others = (swept(space, Limits(20), curve).state.studies["over"] for curve in (hill, stretched))
    assert [trial.params for trial in ours.trials] == [trial.params for trial in others.trials]


def test_the_policy_is_a_function_of_the_state(tmp_path):
    ledger = in_memory(problems(tmp_path, recipe=PLAIN, search=RATE), Limits(16))
    for _ in simulate(ledger, 1, hill):
        assert next_jobs(ledger.state, 2) == next_jobs(ledger.state, 2)


def test_a_batch_has_no_two_proposals_alike_and_a_finite_space_runs_out(tmp_path):
    search = {
        "phase1.batch_size": [8, 16, 32],
        "schedule.decay": ["halving", "cosine"],
        "phase1.lr": [1e-4, 1e-3, 1e-2],
    }
    study = swept(problems(tmp_path, recipe=PLAIN, search=search), Limits(100), workers=7).state.studies["over"]
    assert len({tuple(trial.params[key] for key in search) for trial in study.trials}) == len(study.trials) == 18


def test_failed_trials_are_never_champion_and_their_region_is_avoided(tmp_path):
    def cliff(study, trial, epoch):
        return math.nan if trial.params["phase1.lr"] > 4e-4 and epoch > 1 else hill(study, trial, epoch)

    state = swept(problems(tmp_path, recipe=PLAIN, search=RATE, rungs={"phase1": [2]}), Limits(50), cliff).state
    study = state.studies["over"]
    assert 1.5e-4 < finals.champion(state, study).params["phase1.lr"] <= 4e-4
    assert any(trial.failure for trial in study.trials)
    assert (
        statistics.fmean(trial.params["phase1.lr"] > 1e-3 for trial in study.trials[20:]) < 0.17
    )  # Chance gives a third.


def test_a_trials_score_is_its_peak_but_a_rung_sees_only_the_epochs_since_the_last(tmp_path):
    study = in_memory(
        problems(tmp_path, recipe=PLAIN, search=RATE, rungs={"phase1": [2, 4, 6]}), Limits(5)
    ).state.studies["over"]
    trial = study.add(Birth("proposal", study.problem.reference), 15)
    for epoch, position, score in ((1, 1, 0.9), (2, 2, 0.6), (3, 9, 0.7)):  # It plateaus, and skips two rungs.
        trial.apply(Trained(0, Epoch(epoch, position, score)))
    assert (trial.score, trial.at_rung) == (0.9, {2: 0.9, 4: 0.7, 6: 0.7, 9: 0.7})


DISCRIMINATORS = {"loss.delta": [0.01, 0.25], "discriminator.lr": [1e-5, 1e-4], "discriminator.start_epoch": [5, 15]}


@pytest.mark.parametrize("workers", [1, 8])
@pytest.mark.parametrize("kind", ["grid", "search"])
def test_eight_discriminator_settings_cost_at_most_half_of_eight_trainings(kind, workers, tmp_path):
    study = swept(problems(tmp_path, **{kind: DISCRIMINATORS}), Limits(20), workers=workers).state.studies["over"]
    tried = [trial for trial in study.trials if trial.birth.role != "control"]
    assert len({tuple(trial.params[key] for key in DISCRIMINATORS) for trial in tried}) == 8
    assert kind == "search" or all(trial.complete for trial in tried)
    assert study.epochs <= 8 * 70 / 2


def test_the_paper_space_forks_its_leaders_and_gives_each_finalist_a_control():
    def curve(study, trial, epoch):
        late = 0.001 * math.log10(trial.params["phase2.lr"]) * (epoch > 40)
        return (
            hill(study, trial, epoch)
            + 0.005 * (epoch > 40)
            + late
            + 1e-5 * epoch * trial.params["loss.delta"] * (epoch > 65)
        )

    state = swept({"over": problems_of(load_space("paper"), SIZES)["over"]}, Limits(30), curve, workers=3).state
    study = state.studies["over"]
    assert len(study.searched) == 30 and len(study.having("fork")) >= 6
    for fork in study.having("fork", "control"):
        parent = study.trials[fork.birth.origin]
        assert fork.params.keys() == parent.params.keys()
        assert {key for key in fork.params if fork.params[key] != parent.params[key]} <= study.problem.late
        assert fork.shared >= 40 and fork.epochs == fork.position - fork.shared
    controls = study.having("control")
    assert [c.birth.origin for c in controls] == [trial.number for trial in finals.finalists(study, controls=False)]
    assert all(control.complete and not control.timeline.has_adversary for control in controls)


def test_fresh_seeds_expose_a_lucky_winner_and_the_reference_can_win(tmp_path):
    def lucky(study, trial, epoch):
        is_reference = trial.params["phase1.lr"] == 1e-4 and trial.params["loss.alpha"] == 0.25
        return 0.001 * epoch + (0.8 if is_reference else 0.7 if "seed" in trial.params else 0.9 + trial.number / 1e3)

    state = swept(
        problems(tmp_path, recipe=PLAIN, search=RATE, finals={"candidates": 2, "seeds": 3}), Limits(8), lucky
    ).state
    study = state.studies["over"]
    assert sorted(trial.params["seed"] for trial in study.having("final")) == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    champion = finals.champion(state, study)
    assert (champion.birth.origin, champion.params["seed"]) == (0, 1)


def test_the_test_split_is_scored_only_after_the_last_epoch(tmp_path):
    ledger = in_memory(problems(tmp_path, recipe=SHORT, search=RATE, finals={}), Limits(9))
    events, record = [], ledger.record
    ledger.record = lambda name, event: (events.append(type(event)), record(name, event))
    list(simulate(ledger, 4, hill))
    assert Scored in events
    assert Trained not in events[events.index(Scored) :]


@pytest.mark.parametrize(("workers", "seconds"), [(1, 700), (4, 700), (4, 1000), (16, 700), (16, 1000)])
def test_a_budget_is_used_but_enough_is_held_back_for_the_leaders_and_the_finals(workers, seconds, tmp_path):
    three = problems(tmp_path, ("over", "under", "combined"), recipe=SHORT, search=RATE, finals={"candidates": 1})
    ledger = in_memory(three, Limits(None, seconds))
    list(simulate(ledger, workers, hill, lambda study, *_: 2 if study == "combined" else 1))
    assert 0.8 * seconds < ledger.state.seconds <= seconds
    for study in ledger.state.studies.values():
        assert finals.is_finished(ledger.state, study)
        assert len(study.having("final")) >= 2 * study.problem.final_seeds


def test_an_extended_sweep_promotes_trials_that_were_left_behind_and_counts_its_looks(tmp_path):
    def late_bloomers(study, trial, epoch):
        return (
            0.5
            if trial.number >= 6
            else 0.6 + 0.001 * epoch - 0.01 * abs(trial.number - 1.1) + 0.3 * (trial.number == 2 and epoch > 2)
        )

    ledger = swept(problems(tmp_path, recipe=PLAIN, search=RATE, rungs={"phase1": [2]}), Limits(6), late_bloomers)
    study = ledger.state.studies["over"]
    assert (finals.champion(ledger.state, study).number, study.looks, study.trials[2].position) == (1, 1, 2)
    ledger.record_for_sweep(Limited(Limits(40)))
    list(simulate(ledger, 2, late_bloomers))
    assert (finals.champion(ledger.state, study).number, study.looks, len(study.trials)) == (2, 2, 40)


def test_the_model_sees_a_bounded_number_of_observations_that_includes_the_best(tmp_path):
    study = in_memory(problems(tmp_path, recipe=PLAIN, search=RATE), Limits(5)).state.studies["over"]
    seen = [sampler._Observation(study.add(Birth("proposal", {}), 1), 1, -abs(n - 300)) for n in range(1000)]
    kept = sampler._most_telling(seen)
    assert len(set(kept)) == sampler.MAX_OBSERVATIONS
    assert {seen[300], seen[999]} <= set(kept)


def test_a_narrow_range_still_yields_distinct_proposals(tmp_path):
    search = {"schedule.average": {"low": 0.99, "high": 0.999}}
    study = swept(problems(tmp_path, recipe=PLAIN, search=search), Limits(30), workers=8).state.studies["over"]
    assert len({trial.params["schedule.average"] for trial in study.trials}) == 30


def test_a_failed_rerun_does_not_hand_the_title_to_a_worse_recipe(tmp_path):
    def curve(study, trial, epoch):
        is_reference = "early_stopping" in trial.params
        return math.nan if is_reference and trial.params.get("seed") == 2 else 0.9 if is_reference else 0.5

    state = swept(problems(tmp_path, recipe=PLAIN, search=RATE, finals={}), Limits(4), curve).state
    assert finals.champion(state, state.studies["over"]).score == 0.9


@pytest.mark.parametrize("late", [{"phase1.batch_size": [4, 8]}, {"loss.delta": [0.1, 0.2]}])
def test_eight_trials_try_all_of_eight_points_and_say_so(late, tmp_path):
    search = {"phase1.lr": [2e-4, 1e-3], "loss.alpha": [1, 2]} | late
    state = swept(problems(tmp_path, recipe=SHORT, search=search), Limits(8)).state
    tried = {tuple(trial.params[key] for key in search) for trial in state.studies["over"].trials}
    assert tried >= set(itertools.product(*search.values()))
    assert "every point has been tried" in search_notes(state)[0]


def extended(ledger, budget, workers):
    ledger.record_for_sweep(Limited(Limits(None, parse_duration(budget))))
    assert not any(budget_to_search(ledger.state) for _ in simulate(ledger, workers, hill))
    for study in ledger.state.studies.values():
        assert finals.is_finished(ledger.state, study) and finals.finalists(study)
        assert study.plan.seeds == study.problem.final_seeds


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("seconds", [10, 25])
def test_a_budget_that_finishes_nothing_is_seen_at_once_and_the_one_named_would_do(seconds, workers, tmp_path):
    ledger = in_memory(
        problems(tmp_path, ("over", "under"), recipe=SHORT, search=RATE, finals={}), Limits(None, seconds)
    )
    said = [ledger.state.seconds for _ in simulate(ledger, workers, hill) if budget_to_search(ledger.state)]
    assert said[0] <= 4 + workers and "no room" in search_notes(ledger.state)[0]
    assert all(study.challengers for study in ledger.state.studies.values())
    extended(ledger, budget_to_search(ledger.state), workers)


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize(
    ("trainings", "plan"), [(2, Plan(1, 0)), (6, Plan(1, 0)), (11, Plan(1, 2)), (16, Plan(1, 3)), (24, Plan(2, 3))]
)
def test_a_budget_goes_to_the_search_first_and_to_the_finals_in_proportion(trainings, plan, workers, tmp_path):
    space = problems(tmp_path, recipe=PLAIN, search=RATE, finals={"candidates": 2, "seeds": 3})
    ledger = swept(space, Limits(None, 15 * trainings), workers=workers)
    state, study = ledger.state, ledger.state.studies["over"]
    assert finals.is_finished(state, study) and study.plan == plan
    assert len(study.searched) >= 5 * trainings**0.5
    assert 0.75 * 15 * trainings <= state.seconds <= 15 * trainings
    assert sum(trial.seconds for trial in study.reruns) <= 15 * trainings / 2
    assert 3e-4 < finals.champion(state, study).params["phase1.lr"] < 3e-3
    assert bool(budget_for_finals(state)) == (plan.seeds < 3)
    if plan.seeds < 3:
        extended(ledger, budget_for_finals(state), workers)


def test_what_a_limit_on_trials_leaves_of_a_budget_goes_to_the_finals(tmp_path):
    space = problems(tmp_path, recipe=PLAIN, search=RATE, finals={"candidates": 1, "seeds": 3})
    assert swept(space, Limits(5, 15 * 10)).state.studies["over"].plan == Plan(1, 3)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_clearly_beaten_finalist_gets_no_more_seeds_and_a_close_one_gets_all(workers, tmp_path):
    def curve(study, trial, epoch):
        number = trial.birth.origin if trial.birth.role == "final" else trial.number
        seed = trial.params.get("seed", 0)
        return epoch / 100 + [0.5, 0.7 + 0.01 * (-1) ** seed, 0.7, 0.6 + 0.001 * seed][number]

    space = problems(tmp_path, recipe=PLAIN, search=RATE, finals={"candidates": 3, "seeds": 5})
    study = swept(space, Limits(4), curve, workers).state.studies["over"]
    seeds = [len(finals.reruns(study, trial)) for trial in study.searched]
    assert seeds[:3] == [5, 5, 5] and seeds[3] <= 2
    assert [trial.number for trial in finals.dropped(study)] == [3] and len(finals.entrants(study)) == 4


def test_only_divergence_steers_the_sampler_away(tmp_path):
    def next_proposal(failure):
        study = swept(problems(tmp_path, recipe=PLAIN, search=RATE), Limits(12)).state.studies["over"]
        if failure:
            finals.leader(study).apply(failure)
        return sampler.propose(study, 1)

    assert next_proposal(None) == next_proposal(Failed(0, "cuDNN")) != next_proposal(Failed(0, "NaN", diverged=True))
