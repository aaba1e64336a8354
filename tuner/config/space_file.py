"""Reading a space, and checking that every trial it allows is a valid recipe."""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.config.effects import idle_differences, idle_dimensions, why_idle
from tuner.config.recipe import MAPPINGS, RIVALS, SETTING_NAMES, Recipe, Settings, is_setting, merged, value_types
from tuner.config.recipe_file import BUILTIN, for_subset, locate, recipe_from
from tuner.config.schema import SUBSETS, Subset
from tuner.config.space import Dimension, Options, Space, SpaceFile, StudySpace
from tuner.config.yaml_text import read_yaml
from tuner.system.errors import InputError, unknown

MAX_GRID = 1000

Notes = Callable[[str], None]

_UNSEARCHABLE = {
    "seed": "the trials of a study share one seed, so that they can be compared",
    "phase1.epochs": "rungs are counted in epochs; early stopping shortens a trial",
    "phase2.epochs": "rungs are counted in epochs; early stopping shortens a trial",
    "early_stopping.patience": "more patience always scores at least as well",
    "early_stopping.min_delta": "more patience always scores at least as well",
    "data.extra_validation": "all trials must be scored on the same images",
    "data.validation_frames": "all trials must be scored on the same images",
    "objective": "all trials must be ranked by the same measure",
    **dict.fromkeys(("model.output", "model.multiple"), "it describes the network, and has one right value"),
    **dict.fromkeys(("model.start", "model.start_checksum"), "each start needs a checksum; list them under recipes"),
    **{name: f"its keys are searched one by one, as {name}.KEY" for name in MAPPINGS},
}
SEARCHABLE = tuple(name for name in SETTING_NAMES if name not in _UNSEARCHABLE)


def load_space(name: str | Path, settings: Settings | None = None, on_note: Notes = lambda _: None) -> Space:
    """Read a space file or a built-in space. `settings` hold for every trial, and leave the search."""
    path = locate("space", name)
    return space_from(read_yaml(path), name, path, settings or {}, on_note)


def space_from(content: Settings, name: str | Path, path: Path, settings: Settings, on_note: Notes) -> Space:
    """The checked space that the content of the file at `path` gives."""
    file = SpaceFile.checked(content, name)
    space = _resolved(file, str(name), path, settings)
    if not (idle := _idle(file, space)):
        return space
    idle_as_typed = idle
    if settings:
        idle_as_typed = {}
        with suppress(InputError):  # The file may need the settings to be valid.
            idle_as_typed = _idle(file, _resolved(file, str(name), path, {}))
    for key, cause in idle.items():
        if key in idle_as_typed:
            raise InputError(f"{name}: {key} is varied, but can have no effect, because {cause}. Remove it.")
        on_note(f"With --set, {key} has no effect, because {cause}." + ("" if file.recipes else " It is not varied."))
    search, grid = ({key: v for key, v in axes.items() if key not in idle} for axes in (file.search, file.grid))
    if file.search:
        return space.model_copy(update={"search": {key: space.search[key] for key in search if key in space.search}})
    return _resolved(file.model_copy(update={"grid": grid}), str(name), path, settings)


def _resolved(file: SpaceFile, source: str, path: Path, settings: Settings) -> Space:
    studies = {subset: _study(file, subset, source, path.parent, settings) for subset in SUBSETS}
    search = {key: dimension for key, dimension in file.search.items() if not _is_set(key, settings)}
    for study in studies.values():
        search = checked_search(search, study.base, f"{source} with --set" if settings else source)
    options: dict[str, Any] = {key: getattr(file, key) for key in Options.model_fields}
    options |= {"search": search, "budget": file.budget, "overrides": dict(settings)}
    bases = [study.base for study in studies.values()]
    entries = enumerate(file.by_hand, 1)
    by_hand = tuple(_by_hand(entry, bases, f"{source}: try, entry {number}", settings) for number, entry in entries)
    is_builtin = path.parent == BUILTIN["space"]
    return Space.model_construct(
        name=path.stem, studies=studies, by_hand=by_hand, has_default_limits=is_builtin, **options
    )


def _by_hand(entry: Settings, bases: list[Recipe], source: str, settings: Settings) -> dict[str, Any]:
    """An entry of `try` by dotted names, with each value as a recipe reads it."""
    found: dict[str, Any] = {}
    for base in bases:
        recipe = base.changed(entry, source)
        found |= {key: recipe.settings().get(key) for key in base.differences(recipe)}
    for key in found.keys() & _UNSEARCHABLE.keys():
        raise InputError(f"{source}: {key} cannot differ between trials, because {_UNSEARCHABLE[key]}.")
    idle = [idle_differences(base, base.changed(found)) for base in bases]
    if all(idle) and not settings:
        key, cause = next(iter(idle[0].items()))
        raise InputError(f"{source}: {key} can have no effect, because {cause}.")
    return {key: value for key, value in found.items() if not _is_set(key, settings)}


def _idle(file: SpaceFile, space: Space) -> dict[str, str]:
    """The settings that the space varies to no effect in any study, each with the cause."""
    first, *others = (_idle_in_study(file, space, study) for study in space.studies.values())
    return {key: cause for key, cause in first.items() if all(key in other for other in others)}


def _idle_in_study(file: SpaceFile, space: Space, study: StudySpace) -> dict[str, str]:
    if file.search:
        return idle_dimensions(space.search, study.base)
    recipes = [study.base.changed(differences) for differences in study.fixed.values()]
    if file.recipes:
        pairs = itertools.combinations(recipes, 2)
        return {key: cause for pair in pairs for key, cause in idle_differences(*pair).items()}
    varied = {key for differences in study.fixed.values() for key in differences}
    causes = {key: [why_idle(key, recipe.settings()) for recipe in recipes] for key in file.grid if key in varied}
    return {key: str(each[0]) for key, each in causes.items() if all(each)}


def _is_set(key: str, settings: Settings) -> bool:
    return key in settings or settings.get(RIVALS.get(key, key)) is not None


def _study(file: SpaceFile, subset: Subset, source: str, beside: Path, settings: Settings) -> StudySpace:
    common = merged(for_subset(file.recipe, subset, f"{source}: recipe"), file.per_subset.get(subset, {}), source)
    if file.search:
        where = f"per_subset.{subset}" if subset in file.per_subset else "recipe"
        return StudySpace(base=recipe_from(common, subset, f"{source}: {where}", beside, settings))
    recipes = {}
    for name, content in (file.recipes or _grid(file.grid, source, settings)).items():
        where = f"{source}: {'recipes.' if file.recipes else 'grid: '}{name}"
        layered = merged(common, for_subset(content, subset, where), where)
        recipes[name] = recipe_from(layered, subset, where, beside, settings)
    for key in ("data.extra_validation", "data.validation_frames", "objective"):
        if len({recipe.settings()[key] for recipe in recipes.values()}) > 1:
            raise InputError(f"{source}: {key} differs, but {_UNSEARCHABLE[key]}.")
    base = next(iter(recipes.values()))
    return StudySpace(base=base, fixed=_differences(recipes))


def _grid(grid: dict[str, list[Any]], source: str, settings: Settings) -> dict[str, dict[str, Any]]:
    axes = {key: values for key, values in grid.items() if not _is_set(key, settings)}
    if (size := math.prod(map(len, axes.values()))) > MAX_GRID:
        raise InputError(f"{source}: grid: it has {size:,} recipes, but the limit is {MAX_GRID:,}. Use search.")
    points = [dict(zip(axes, values)) for values in itertools.product(*axes.values())]
    return {" ".join(f"{key}={value}" for key, value in point.items()) or "base": point for point in points}


def _differences(recipes: dict[str, Recipe]) -> dict[str, dict[str, Any]]:
    """For each recipe, its values of the settings on which the recipes do not all agree."""
    flat = {name: recipe.settings() for name, recipe in recipes.items()}
    unset = dict.fromkeys(key for settings in flat.values() for key in settings if key.startswith(MAPPINGS))
    flat = {name: settings | {key: None for key in unset if key not in settings} for name, settings in flat.items()}
    common = set.intersection(*(set(settings.items()) for settings in flat.values()))
    return {name: dict(item for item in settings.items() if item not in common) for name, settings in flat.items()}


def checked_search(search: dict[str, Dimension], base: Recipe, source: str) -> dict[str, Dimension]:
    """The same dimensions, with each choice as a recipe reads it, so that `"1e-4"` is a number."""
    search = dict(search)
    for key, dimension in search.items():
        if key in _UNSEARCHABLE:
            raise InputError(f"{source}: search.{key}: this cannot be searched, because {_UNSEARCHABLE[key]}.")
        if not is_setting(key):
            raise InputError(f"{source}: search: {unknown('setting', key, SEARCHABLE)}")
        if RIVALS.get(key) in search:
            raise InputError(f"{source}: search: {key} and {RIVALS[key]} replace each other, so search only one.")
        if not dimension.choices and not {int, float} & set(value_types(key)):
            raise InputError(f"{source}: search.{key}: this is not a number, so list its values.")
        if key.endswith(".patch") and not (dimension.choices or dimension.step):
            raise InputError(f"{source}: search.{key}: patches are multiples of 8, so give a step or list the values.")
        values = [
            base.changed({key: v}, f"{source}: search").settings().get(key) for v in dimension.examples(key, base)
        ]
        if dimension.choices:
            search[key] = Dimension.model_validate(values)
    # Rules that join several settings are broken, if at all, at the lowest or the highest corner.
    for extreme in (min, max):
        corner = {
            key: extreme(d.examples(key, base), key=lambda v: (v is None, isinstance(v, str), v))
            for key, d in search.items()
        }
        base.changed(corner, f"{source}: search")
    return search
