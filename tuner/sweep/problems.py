"""Translating a space into the terms of the search, and a trial's parameters back into a recipe."""

from collections.abc import Mapping
from functools import partial

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tuner.config import timeline
from tuner.config.effects import idle_dimensions
from tuner.config.recipe import Recipe
from tuner.config.schema import Subset
from tuner.config.space import Dimension, Rungs, Space, StudySpace
from tuner.data.pair import faults_of
from tuner.search.events import Params
from tuner.search.problem import Problem, Stage, Timeline, default_rungs

_ADVERSARIAL_COST = 1.2


def problems_of(space: Space, sizes: Mapping[str, Mapping[str, float]]) -> dict[str, Problem]:
    """`sizes` gives each fault's number of training pairs and its megapixels of test frames."""
    return {subset: _problem(space, subset, study, sizes) for subset, study in space.studies.items()}


def _problem(space: Space, subset: Subset, study: StudySpace, sizes: Mapping[str, Mapping[str, float]]) -> Problem:
    base, settings = study.base, study.base.settings()
    pairs, test = (sum(sizes[fault][key] for fault in faults_of(subset)) for key in ("train", "test_megapixels"))
    idle = idle_dimensions(space.search, base)
    search = {key: dimension for key, dimension in space.search.items() if key not in idle}
    centre = {key: settings.get(key) for key in search}
    can_be_adversarial = space.search and base.phase2.epochs and (base.adversarial or "loss.delta" in space.search)
    return Problem(
        timeline=partial(_timeline, base, int(pairs)),
        reference=next(iter(study.fixed.values()), centre | {"early_stopping": None}),
        dimensions={key: _distribution(key, dimension, base) for key, dimension in search.items()},
        rungs=() if study.fixed else _rungs(space.rungs, base),
        late=frozenset(key for key in search if timeline.first_effect(key) > timeline.Onset.PHASE1),
        fixed=study.fixed,
        without_adversary={"loss.delta": 0.0} if can_be_adversarial else None,
        finalists=space.finals.candidates if space.finals else 1,
        final_seeds=space.finals.seeds if space.finals else 0,
        seed=base.seed,
        objective=base.objective,
        test_work=test * 1e6,
        by_hand=[centre | entry for entry in space.by_hand if base.changed(entry) != base],
        findings=[(centre | finding.settings, finding.standing) for finding in study.findings],
    )


def _timeline(base: Recipe, pairs: int, params: Params) -> Timeline:
    recipe = base.changed(params)
    first, second = (phase.patches_an_epoch(pairs) * phase.patch**2 for phase in (recipe.phase1, recipe.phase2))
    work = (first, second, second * (_ADVERSARIAL_COST if recipe.adversarial else 1))
    stages = tuple(Stage(start, settings, cost) for (start, settings), cost in zip(timeline.stages(recipe), work))
    return Timeline(stages, recipe.epochs, recipe.adversarial)


def _rungs(rungs: Rungs | None, base: Recipe) -> tuple[int, ...]:
    first, second = base.phase1.epochs, base.phase2.epochs
    early, late = (rungs.phase1, rungs.phase2) if rungs else (default_rungs(first), ())
    inside = [*(epoch for epoch in early if epoch < first), *(first + epoch for epoch in late if epoch < second)]
    return tuple(sorted({*inside, first, first + second}))


def _distribution(setting: str, dimension: Dimension, base: Recipe) -> BaseDistribution:
    if dimension.choices:
        return CategoricalDistribution(list(dict.fromkeys(dimension.choices)))
    if dimension.is_whole(setting, base):
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log, int(dimension.step or 1))
    return FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)
