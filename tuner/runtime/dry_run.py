"""A sweep's plan and cost, from the real policy on made-up curves, with epochs timed on this machine."""

import time
import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tuner.config.recipe import Recipe
from tuner.data.dataset import Dataset
from tuner.data.pair import faults_of
from tuner.model.hardware import Hardware
from tuner.results.folder import SweepFolder
from tuner.results.problems import problems_of
from tuner.results.status import search_notes
from tuner.runtime.capacity import Demand
from tuner.runtime.connection import local_capacity, threads_for
from tuner.search import finals
from tuner.search.events import Limits
from tuner.search.simulation import in_memory, simulate
from tuner.search.state import Trial
from tuner.training.loop import Trainer
from tuner.training.probe import Speeds, probe

_LONGEST_SIMULATION = 30.0


@dataclass(frozen=True)
class StudyPlan:
    rungs: tuple[int, ...]
    roles: Counter[str]
    epochs: int
    seconds: float
    finals_seconds: float
    finishes: bool


@dataclass(frozen=True)
class Plan:
    studies: dict[str, StudyPlan]
    device: str
    workers: int
    wall_seconds: float
    cut_short: bool
    """The sweep is so large that only its beginning was simulated."""
    notes: list[str]


def forecast(folder: SweepFolder, dataset: Dataset, demand: Demand) -> Plan:
    space, sizes = folder.space, folder.manifest.data.sizes
    capacity = local_capacity(Demand() if demand.gpus_per_worker else demand)
    workers = demand.workers or capacity.workers
    trainer, timed = Trainer(dataset, Hardware.detect(threads_for(capacity))), dict[object, Speeds]()
    ledger = in_memory(problems_of(space, sizes), Limits(space.trials, space.budget))
    recipes: dict[Trial, Recipe] = {}

    def clock(subset: str, trial: Trial, epoch: int) -> float:
        recipe = recipes.get(trial) or recipes.setdefault(trial, folder.recipe(subset, trial.params))
        if (
            key := (recipe.model.name, recipe.optimiser.name, bool(recipe.phase2.epochs), recipe.adversarial)
        ) not in timed:
            timed[key] = probe(trainer, recipe, dataset, subset)
        speeds = timed[key]
        pairs, frames = (sum(sizes[fault][split] for fault in faults_of(subset)) for split in ("train", "validation"))
        stage = trial.timeline.stage_of(epoch)
        phase, kind = recipe.phase2 if stage else recipe.phase1, min(stage, 1 + recipe.adversarial)
        return phase.patches_an_epoch(int(pairs)) * phase.patch**2 / speeds.pixels[kind] + frames / speeds.frames

    def curve(subset: str, trial: Trial, epoch: int) -> float:
        luck = np.random.default_rng(zlib.crc32(repr(trial.params).encode())).random()
        return 1 - (1 + luck) / (2 + epoch)

    now, deadline, cut_short = 0.0, None, False
    for moment in simulate(ledger, workers, curve, clock):
        now, deadline = moment.time, deadline or time.monotonic() + _LONGEST_SIMULATION
        if cut_short := time.monotonic() > deadline:
            break
    studies = {
        name: StudyPlan(
            rungs=study.problem.rungs,
            roles=Counter(trial.birth.role for trial in study.trials),
            epochs=study.epochs,
            seconds=study.seconds,
            finals_seconds=sum(trial.seconds for trial in study.having("final")),
            finishes=finals.is_finished(ledger.state, study),
        )
        for name, study in ledger.state.studies.items()
    }
    wall = max(now, ledger.state.seconds / workers)
    return Plan(
        studies, str(trainer.hardware.describe()["device"]), workers, wall, cut_short, search_notes(ledger.state)
    )
