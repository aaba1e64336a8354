"""Changing the space of a sweep that has begun, in the ways that leave its trials comparable."""

from pathlib import Path

from tuner.config.recipe import Recipe
from tuner.config.recipe_file import locate
from tuner.config.space import Space, StudySpace
from tuner.config.space_file import Notes, space_from
from tuner.config.yaml_text import read_yaml
from tuner.system.errors import InputError, listing

_KINDS = {"search", "recipes", "grid"}
_BASE = {"recipe", "per_subset"}


def revised_space(old: Space, name: str | Path, on_note: Notes) -> Space:
    """The space that a file makes of `old`. What the file leaves out stays as it is, but for the limits."""
    new = _read(old, name, on_note)
    if new.is_fixed != old.is_fixed:
        kind = "lists fixed recipes" if old.is_fixed else "is a search"
        raise InputError(f"{name}: the sweep {kind}, and cannot become the other kind. Start a new sweep.")
    if new.rungs != old.rungs:
        raise InputError(f"{name}: rungs: these cannot change, since trials wait at them. Leave the key out.")
    studies = {subset: _study(study, new.studies[subset], name) for subset, study in old.studies.items()}
    if dropped := [key for key in old.search if key not in new.search]:
        on_note(f"{name} no longer searches {listing(dropped)}, so new trials take the base recipe's values.")
    by_hand = (*old.by_hand, *(entry for entry in new.by_hand if entry not in old.by_hand))
    space = old.model_copy(update={"studies": studies, "search": new.search, "by_hand": by_hand, "finals": new.finals})
    revision = old.revision + (space.model_dump() != old.model_dump())
    options = {"trials": new.trials, "budget": new.budget, "checkpoint_cap_gb": new.checkpoint_cap_gb}
    return space.model_copy(update={"revision": revision, **options})


def _read(old: Space, name: str | Path, on_note: Notes) -> Space:
    path = locate("space", name)
    content, kept = read_yaml(path), old.as_typed(None, None)
    has_base = bool(content.keys() & {*_BASE, "recipes", "grid"})
    replaced = {"try", *(_BASE if has_base else ()), *(_KINDS if content.keys() & _KINDS else ())}
    content = {key: value for key, value in kept.items() if key not in replaced} | content
    space = space_from(content, name, path, old.overrides if has_base else {}, on_note)
    if held := [key for key in content.get("search", ()) if has_base and key in old.overrides]:
        on_note(f"--set fixed {listing(held)} for this sweep. To search it, leave recipe and per_subset out of {name}.")
    return space


def _study(old: StudySpace, new: StudySpace, name: str | Path) -> StudySpace:
    if different := _differences(old.base, new.base):
        if old.fixed:
            remedy = "Keep the first recipe as it was, or start a new sweep."
        else:
            remedy = "Leave recipe and per_subset out to keep the sweep's, or start a new sweep with --from."
        raise InputError(
            f"{name}: the base recipe differs from the sweep's in {listing(different)}, so new trials could not be "
            f"compared with the old ones. {remedy}"
        )
    for recipe, settings in old.fixed.items():
        if recipe not in new.fixed or _differences(old.base.changed(settings), new.base.changed(new.fixed[recipe])):
            raise InputError(f"{name}: recipes can be added to a sweep, but {recipe} is missing or has changed.")
    return old.model_copy(update={"fixed": old.fixed | {k: v for k, v in new.fixed.items() if k not in old.fixed}})


def _differences(stored: Recipe, read: Recipe) -> list[str]:
    """A start's checksum is worked out only after its file has been read."""
    return [key for key in stored.differences(read) if key != "model.start_checksum"]
