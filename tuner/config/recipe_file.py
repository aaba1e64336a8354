"""Finding recipes and spaces, by file or by built-in name, and resolving a recipe's `base`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tuner.config.recipe import SETTING_NAMES, Recipe, Settings, merged
from tuner.config.schema import unknown
from tuner.config.yaml_text import parse_yaml, read_yaml
from tuner.errors import InputError

BUILTIN = {"space": Path(__file__).parent / "builtin", "recipe": Path(__file__).parent / "builtin" / "recipes"}


def builtin_names(kind: str) -> list[str]:
    return sorted(path.stem for path in BUILTIN[kind].glob("*.yaml"))


def locate(kind: str, name: str | Path, beside: Path = Path()) -> Path:
    if isinstance(name, str) and name in builtin_names(kind):
        return BUILTIN[kind] / f"{name}.yaml"
    if (path := beside / Path(name).expanduser()).exists():
        return path
    raise InputError(unknown(f"file or built-in {kind}", str(name), builtin_names(kind)))


def resolve_base(content: Settings, source: object, beside: Path, chain: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The full content of a recipe: its base's, with its own keys laid over that."""
    base = content.get("base") or "baseline"
    own = {key: value for key, value in content.items() if key != "base"}
    if chain and chain[-1] == locate("recipe", "baseline").resolve():
        return merged({}, own, source)
    try:
        path = locate("recipe", str(base), beside).resolve()
    except InputError as error:
        raise InputError(f"{source}: base: {error}") from None
    if path in chain:
        raise InputError(f"{source}: base: {base} is, in the end, its own base.")
    return merged(resolve_base(read_yaml(path), path, path.parent, (*chain, path)), own, source)


def recipe_from(content: Settings, source: object, beside: Path, settings: Settings) -> Recipe:
    full = merged(resolve_base(content, source, beside), settings, "--set")
    return Recipe.checked(full, f"{source} with --set" if settings else source)


def load_recipe(name: str | Path, settings: Settings | None = None) -> Recipe:
    """Read a recipe file or a built-in recipe, and replace some settings by dotted name."""
    path = locate("recipe", name)
    return recipe_from(read_yaml(path), name, path.parent, settings or {})


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `--set KEY=VALUE` options."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not text:
            raise InputError(f"--set {assignment}: expected KEY=VALUE, such as phase1.epochs=10.")
        if key not in (*SETTING_NAMES, "early_stopping"):
            raise InputError(f"--set {assignment}: {unknown('setting', key, SETTING_NAMES)}")
        settings[key] = parse_yaml(text, f"--set {assignment}")
    return settings
