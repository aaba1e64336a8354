"""The tasks of the recorded workload. Each is a space in workload/ and a fault."""

from functools import cache
from pathlib import Path

from scipy.stats import qmc

from tuner.config.space_file import load_space
from tuner.search.dimensions import Axis
from tuner.sweep.problems import problems_of

WORKLOAD = Path(__file__).with_name("workload")
RECORD = WORKLOAD / "trainings.parquet"
TUNING_TASKS = ["compact-under", "gains-over", "paper-over"]
HELD_OUT_TASKS = ["compact-over", "gains-under", "lmspec-under"]


@cache
def task_named(name):
    """A task's base recipe, and its search's problem. The two faults train on different seeds."""
    network, fault = name.split("-")
    space = load_space(WORKLOAD / f"{network}.yaml", {"seed": int(fault == "over")})
    return space.studies[fault].base, problem_of(space, fault)


def problem_of(space, subset):
    return problems_of(space, {fault: {"train": 1, "test_megapixels": 0} for fault in ("over", "under")})[subset]


def sobol_recipes(problem, count):
    """The settings of the reference, and of recipes that fill the space evenly."""
    points = qmc.Sobol(len(problem.dimensions), rng=0).random_base2(count.bit_length())[: count - 1]
    drawn = [{key: Axis(d).value(x) for (key, d), x in zip(problem.dimensions.items(), point)} for point in points]
    return [{key: problem.reference[key] for key in problem.dimensions}, *drawn]
