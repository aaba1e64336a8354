"""A sweep's plan and cost, from the real policy on made-up curves, with epochs timed on this machine."""

import math
import time
import zlib
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tuner.config.plugins import Plugins
from tuner.config.recipe import Recipe
from tuner.config.space import Dimension
from tuner.data.dataset import Dataset
from tuner.data.pair import faults_of
from tuner.model.hardware import Hardware
from tuner.search import finals
from tuner.search.events import Limits
from tuner.search.simulation import in_memory, simulate
from tuner.search.state import SweepState, Trial
from tuner.sweep.advice import search_notes
from tuner.sweep.folder import SweepFolder
from tuner.sweep.problems import problems_of
from tuner.training.loop import Trainer
from tuner.training.probe import Speeds, probe

_LONGEST_SIMULATION = 30.0


@dataclass(frozen=True)
class StudyForecast:
    """What one study would train, and its cost."""

    rungs: tuple[int, ...]
    roles: Counter[str]
    epochs: int
    seconds: float
    finals_seconds: float


@dataclass(frozen=True)
class Forecast:
    """What a sweep would train, and its cost."""

    search: dict[str, Dimension]
    studies: dict[str, StudyForecast]
    device: str
    workers: int
    wall_seconds: float
    cut_short: bool
    """The sweep is so large that only its beginning was simulated."""
    notes: list[str]


class _Clock:
    """The seconds of any trial's epoch. Each kind of training is timed once."""

    def __init__(self, folder: SweepFolder, dataset: Dataset, hardware: Hardware, plugins: Plugins) -> None:
        self._folder, self._dataset, self._trainer = folder, dataset, Trainer(dataset, hardware, plugins=plugins)
        self._recipes: dict[Trial, Recipe] = {}
        self._speeds: dict[object, Speeds] = {}

    def __call__(self, subset: str, trial: Trial, epoch: int) -> float:
        if trial not in self._recipes:
            self._recipes[trial] = self._folder.recipe(subset, trial.params)
        recipe = self._recipes[trial]
        kind = recipe.model.name, recipe.optimiser.name, bool(recipe.phase2.epochs), recipe.adversarial
        if kind not in self._speeds:
            self._speeds[kind] = probe(self._trainer, recipe, self._dataset, subset)
        speeds, sizes = self._speeds[kind], self._folder.manifest.data.sizes
        pairs = sum(sizes[fault]["train"] for fault in faults_of(subset))
        frames = sum(min(sizes[f]["validation"], recipe.data.validation_frames or math.inf) for f in faults_of(subset))
        stage = min(trial.timeline.stage_of(epoch), len(speeds.pixels) - 1)
        phase = recipe.phase2 if stage else recipe.phase1
        return phase.patches_an_epoch(int(pairs)) * phase.patch**2 / speeds.pixels[stage] + frames / speeds.frames


def _made_up_score(subset: str, trial: Trial, epoch: int) -> float:
    luck = np.random.default_rng(zlib.crc32(repr(trial.params).encode())).random()
    return 1 - (1 + luck) / (2 + epoch)


def forecast(folder: SweepFolder, dataset: Dataset, plugins: Plugins, workers: int, threads: int) -> Forecast:
    """Simulate the planned sweep on this many workers, each with this many threads."""
    space, hardware = folder.space, Hardware.detect(threads)
    ledger = in_memory(problems_of(space, folder.manifest.data.sizes), Limits(space.trials, space.budget))
    now, deadline, cut_short = 0.0, None, False
    for moment in simulate(ledger, workers, _made_up_score, _Clock(folder, dataset, hardware, plugins)):
        now, deadline = moment.time, deadline or time.monotonic() + _LONGEST_SIMULATION
        if cut_short := time.monotonic() > deadline:
            break
    state = ledger.state
    studies = {
        name: StudyForecast(
            rungs=study.problem.rungs,
            roles=Counter(trial.birth.role for trial in study.trials),
            epochs=study.epochs,
            seconds=study.seconds,
            finals_seconds=sum(trial.seconds for trial in study.reruns),
        )
        for name, study in state.studies.items()
    }
    notes = [] if cut_short else [*search_notes(state), *_too_tight(state)]
    device = str(hardware.describe()["device"])
    return Forecast(space.search, studies, device, workers, max(now, state.seconds / workers), cut_short, notes)


def _too_tight(state: SweepState) -> list[str]:
    notes = []
    for name, study in state.studies.items():
        if not finals.is_finished(state, study):
            notes.append(f"The limits are too tight for the {name} study to finish.")
        elif study.problem.dimensions and not study.challengers:
            notes.append(f"The limits are too tight for the {name} study to search.")
    return notes
