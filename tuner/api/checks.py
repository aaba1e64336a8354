"""What is settled about a request's own code and starting weights, before anything starts."""

from pathlib import Path

from tuner.api.notes import OnNote
from tuner.config.plugins import Plugins
from tuner.config.recipe import Recipe
from tuner.config.revision import revised_space
from tuner.config.space import Space, StudySpace
from tuner.model.start import with_start_checksum


def tried_recipe(recipe: Recipe, plugins: Plugins) -> Recipe:
    """The recipe with its start's checksum, once its own parts have worked on one batch."""
    recipe = with_start_checksum(recipe)
    _try_out([recipe], plugins)
    return recipe


def tried_space(space: Space, plugins: Plugins) -> Space:
    """The same for a space. Each listed recipe is tried, and each end or choice of a searched argument or term."""
    studies = {subset: _with_start_checksums(study) for subset, study in space.studies.items()}
    space = space.model_copy(update={"studies": studies})
    _try_out(space.distinct_recipes(), plugins)
    return space


def tried_revision(old: Space, name: str | Path, plugins: Plugins, on_note: OnNote) -> Space:
    """The space that a file makes of a sweep's, once each network and term that it adds has worked on one batch."""
    space, known = revised_space(old, name, on_note), old.distinct_recipes()
    _try_out([r.changed({"model.start": None}) for r in space.distinct_recipes() if r not in known], plugins)
    return space


def _with_start_checksums(study: StudySpace) -> StudySpace:
    fixed = dict(study.fixed)
    for name, settings in study.fixed.items():
        if "model.start" in settings:
            pinned = with_start_checksum(study.base.changed(settings))
            fixed[name] = settings | {"model.start_checksum": pinned.model.start_checksum}
    return study.model_copy(update={"base": with_start_checksum(study.base), "fixed": fixed})


def _try_out(recipes: list[Recipe], plugins: Plugins) -> None:
    for recipe in recipes:
        if recipe.user_names or recipe.model.start:
            from tuner.training.tryout import try_out

            try_out(recipe, plugins)
