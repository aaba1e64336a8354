"""Finals with made-up luck, judged by the real verdict."""

from dataclasses import dataclass

import numpy as np

from tuner.search import finals
from tuner.search.events import Birth, Scored, Trained
from tuner.search.problem import Problem, Stage, Timeline
from tuner.search.state import Study
from tuner.sweep.verdict import judge
from tuner.training.epoch import Epoch

FRAMES = 60


@dataclass(frozen=True)
class World:
    """Each luck is a standard deviation in SSIM. A seed's luck shows on validation and on test alike."""

    groups: int = 20
    faults: tuple = ("over",)
    finalists: int = 1
    seeds: int = 3
    gain: float = 0
    """What each challenger truly gains on test. On validation it gains the size of that."""
    seed_luck: float = 0.0005
    group_luck: float = 0.002
    frame_luck: float = 0.002
    equal_groups: bool = False


def finished_study(world, random):
    """A study whose finals are over and scored, and the groups of its test frames."""
    timeline = Timeline((Stage(0, None),), 1)
    study = Study(
        "over", Problem(lambda _: timeline, {}, rungs=(1,), finalists=world.finalists, final_seeds=world.seeds)
    )
    shares = np.ones(world.groups) if world.equal_groups else random.lognormal(0, 1, world.groups)
    group_of = np.r_[
        np.arange(world.groups), random.choice(world.groups, FRAMES - world.groups, p=shares / shares.sum())
    ]
    levels, tests = [world.gain * bool(n) for n in range(world.finalists + 1)], {}
    for number, level in enumerate(levels):
        study.add(Birth("proposal" if number else "reference", {}), 1).apply(
            Trained(0, Epoch(1, 1, abs(level) + 1e-9 * number))
        )
    for origin, level in enumerate(levels):
        # Both faults show the same frames, so they share this.
        by_frame = random.normal(0, world.group_luck, world.groups)[group_of] + random.normal(
            0, world.frame_luck, FRAMES
        )
        for run in [study.add(Birth("final", {}, origin=origin), 1) for _ in range(world.seeds)] or [
            study.trials[origin]
        ]:
            luck = random.normal(0, world.seed_luck)
            run.apply(Trained(0, Epoch(1, 1, abs(level) + luck)))
            tests[run] = {
                fault: list(level + luck + by_frame + random.normal(0, 5e-4, FRAMES)) for fault in world.faults
            }
    for run, _ in finals.unscored(study):
        run.apply(Scored(0, {fault: {"ssim": values, "psnr": values} for fault, values in tests[run].items()}))
    return study, dict.fromkeys(world.faults, tuple(map(str, group_of)))


def verdicts(world, sweeps, seed=0):
    random = np.random.default_rng(seed)
    return [judge(*finished_study(world, random)) for _ in range(sweeps)]


def coverage(world, found):
    """The share of the intervals that hold the true gain."""
    return np.mean([verdict.ssim.low <= world.gain <= verdict.ssim.high for verdict in found if verdict.ssim])


def share(outcome, found):
    return np.mean([verdict.outcome == outcome for verdict in found])
