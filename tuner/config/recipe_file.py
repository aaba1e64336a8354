"""Finding recipes and spaces, by file or by built-in name, and resolving a recipe's `base`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tuner.config.recipe import SETTING_NAMES, Recipe, Settings, is_setting, merged
from tuner.config.schema import Subset, Variants
from tuner.config.yaml_text import parse_yaml, read_yaml
from tuner.system.errors import InputError, unknown

BUILTIN = {"space": Path(__file__).parent / "builtin", "recipe": Path(__file__).parent / "builtin" / "recipes"}


def builtin_names(kind: str) -> list[str]:
    """The names of the built-in recipes, or spaces."""
    return sorted(path.stem for path in BUILTIN[kind].glob("*.yaml"))


def locate(kind: str, name: str | Path, beside: Path = Path()) -> Path:
    """The file of a recipe or a space."""
    if isinstance(name, str) and name in builtin_names(kind):
        return BUILTIN[kind] / f"{name}.yaml"
    if (path := beside / Path(name).expanduser()).exists():
        return path
    raise InputError(unknown(f"file or built-in {kind}", str(name), builtin_names(kind)))


def for_subset(content: Settings, subset: Subset | None, source: object) -> dict[str, Any]:
    """`content` with its `per_subset` keys for this subset laid over the others."""
    common = merged({}, {key: value for key, value in content.items() if key != "per_subset"}, source)
    variants = Variants.checked({"per_subset": content.get("per_subset") or {}}, source).per_subset
    return merged(common, variants.get(subset, {}), source) if subset else common


def resolve_base(
    content: Settings, subset: Subset | None, source: object, beside: Path, chain: tuple[Path, ...] = ()
) -> dict[str, Any]:
    """The full content of a recipe: its base's, with its own keys laid over that."""
    own = _with_absolute_start(for_subset(content, subset, source), beside)
    base = own.pop("base", None) or "baseline"
    if chain and chain[-1] == locate("recipe", "baseline").resolve():
        return own
    try:
        path = locate("recipe", str(base), beside).resolve()
    except InputError as error:
        raise InputError(f"{source}: base: {error}") from None
    if path in chain:
        raise InputError(f"{source}: base: {base} is, in the end, its own base.")
    return _over_its_base(resolve_base(read_yaml(path), subset, path, path.parent, (*chain, path)), own, source)


def _over_its_base(base: dict[str, Any], own: Settings, source: object) -> dict[str, Any]:
    """Another network than the base's does not inherit what describes that one."""
    old, new = base.get("model"), merged({}, own, source).get("model")
    if isinstance(old, dict) and isinstance(new, dict) and new.get("name", old.get("name")) != old.get("name"):
        base = base | {"model": {key: v for key, v in old.items() if key not in ("args", "output", "multiple")}}
    return merged(base, own, source)


def _with_absolute_start(content: dict[str, Any], beside: Path) -> dict[str, Any]:
    """`model.start` is looked for beside the file that names it, and then in the working folder."""
    model = content.get("model")
    if not isinstance(model, dict) or not isinstance(model.get("start"), str | Path):
        return content
    start = Path(model["start"]).expanduser()
    found = beside / start if (beside / start).exists() else start
    return content | {"model": model | {"start": str(found.absolute())}}


def recipe_from(content: Settings, subset: Subset | None, source: object, beside: Path, settings: Settings) -> Recipe:
    """The checked recipe that a file's content gives on a subset, with some settings replaced."""
    full = _with_absolute_start(
        _over_its_base(resolve_base(content, subset, source, beside), settings, "--set"), Path()
    )
    return Recipe.checked(full, f"{source} with --set" if settings else source)


def load_recipe(name: str | Path, settings: Settings | None = None, subset: Subset | None = None) -> Recipe:
    """Read a recipe file or a built-in recipe, as it is for `subset`, and replace some settings by dotted name."""
    path = locate("recipe", name)
    return recipe_from(read_yaml(path), subset, name, path.parent, settings or {})


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `--set KEY=VALUE` options."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not text:
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as phase1.epochs=10.")
        if not is_setting(key) and key != "early_stopping":
            raise InputError(f"--set {assignment}: {unknown('setting', key, SETTING_NAMES)}")
        settings[key] = parse_yaml(text, f"--set {assignment}")
    return settings
