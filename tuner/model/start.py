"""The file that a fine-tuning starts from, and the frames that it has seen. This needs no torch."""

import shutil
from pathlib import Path

from tuner.config.recipe import Network, Recipe
from tuner.model.folder import CARD, WEIGHTS, read_card, read_seen
from tuner.system.errors import InputError
from tuner.system.files import atomic_path, file_digest, write_file

_SUFFIXES = (".safetensors", ".pth", ".pt")


def start_file(network: Network, copies: Path | None = None) -> Path:
    """The file of `model.start`, or a sweep's copy of it. One that has changed since it was recorded is refused."""
    assert network.start is not None
    path = Path(network.start)
    if copies and (copy := _copy_of(network, copies)).is_file() and file_digest(copy) == network.start_checksum:
        return copy
    if path.is_dir():
        read_card(path)
        path /= WEIGHTS
    if not path.is_file():
        raise InputError(f"model.start: {path} does not exist.")
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"model.start: {path} should be a model folder, or end in {' or '.join(_SUFFIXES)}.")
    if network.start_checksum not in (None, file_digest(path)):
        raise InputError(
            f"model.start: {path} has changed since the recipe recorded it. "
            "To start from it as it is now, set model.start_checksum to null."
        )
    return path


def with_start_checksum(recipe: Recipe) -> Recipe:
    """The recipe, with the checksum of the file that it starts from."""
    if recipe.model.start is None:
        return recipe
    return recipe.changed({"model.start_checksum": file_digest(start_file(recipe.model))})


def seen_by_start(network: Network, copies: Path | None = None) -> list[str]:
    """The lines of the starting model's `seen.txt`. Weights from outside a model folder have none."""
    if network.start is None:
        return []
    if copies and (kept := _copy_of(network, copies).with_suffix(".txt")).is_file():
        return kept.read_text().splitlines()
    path = start_file(network)
    if path.stem == network.start_checksum and path.with_suffix(".txt").is_file():  # It is a sweep's copy.
        return path.with_suffix(".txt").read_text().splitlines()
    if path.name != WEIGHTS or not (path.parent / CARD).exists():
        return []
    return read_seen(path.parent, read_card(path.parent))


def keep_copy(network: Network, copies: Path) -> None:
    """Copy the start into a sweep's folder, so that every node finds it and the original may go."""
    if network.start is None:
        return
    source, copy = start_file(network, copies), _copy_of(network, copies)
    write_file(copy.with_suffix(".txt"), "\n".join(seen_by_start(network, copies)))
    if source != copy:
        with atomic_path(copy) as scratch:
            shutil.copyfile(source, scratch)


def _copy_of(network: Network, copies: Path) -> Path:
    suffix = Path(network.start or "").suffix.lower()
    return copies / f"{network.start_checksum}{suffix if suffix in _SUFFIXES else _SUFFIXES[0]}"
