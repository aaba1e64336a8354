"""A model folder: weights, the recipe that trained them, and what is known about them. It needs no torch."""

import json
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tuner.config.recipe import Recipe
from tuner.config.recipe_file import load_recipe
from tuner.config.schema import Subset
from tuner.config.timeline import unused_settings
from tuner.errors import InputError, listing
from tuner.files import digest, write_file
from tuner.formats import FORMAT, require_known_format

CARD, WEIGHTS, RECIPE, SCORES = "model.json", "model.safetensors", "recipe.yaml", "scores.json"
HISTORY, SEEN = "training.json", "seen.txt"
_VISIBLE_CHANGE = 3.0

ImageScores = Mapping[str, Mapping[str, list[float]]]
"""By test set and then by measure, one number an image. `input.psnr` is the uncorrected input's PSNR."""


@dataclass(frozen=True)
class Card:
    subset: Subset
    validation_ssim: float
    best_epoch: int
    hardware: dict[str, str | int]
    data_fingerprint: str
    weights_digest: str
    trial: int | None = None
    """The trial whose recipe won."""
    rerun: int | None = None
    """Its rerun on a fresh seed that trained these weights, if there were finals."""
    provisional: bool = False
    notes: list[str] = field(default_factory=list)
    verdict: dict[str, Any] | None = None
    format: int = FORMAT


@dataclass(frozen=True)
class SavedModel:
    """What a model folder says. `scores` is None until the test split has been scored."""

    model: Path
    card: Card
    recipe: Recipe
    scores: dict[str, Any] | None

    @classmethod
    def read(cls, folder: Path) -> "SavedModel":
        card, scores = read_card(folder), folder / SCORES
        return cls(folder, card, read_recipe(folder), json.loads(scores.read_bytes()) if scores.is_file() else None)

    def to_json(self) -> dict[str, Any]:
        card = self.card
        return {
            "trial": card.trial,
            "rerun": card.rerun,
            "validation_ssim": card.validation_ssim,
            "model": str(self.model),
            "recipe": self.recipe.model_dump(),
            "provisional": card.provisional,
            "scores": self.scores,
            "verdict": card.verdict,
            "notes": card.notes,
        }


def read_card(folder: Path) -> Card:
    if not (folder / CARD).is_file():
        inside = sorted(path.parent for path in folder.glob(f"champions/*/{CARD}"))
        advice = f" Its models are {listing(inside)}." if inside else ""
        raise InputError(f"{folder} is not a model folder: it has no {CARD}.{advice}")
    try:
        content = json.loads((folder / CARD).read_bytes())
        require_known_format(content.get("format"), folder / CARD)
        return Card(**content)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / CARD} is damaged: {error}") from None


def read_recipe(folder: Path) -> Recipe:
    return load_recipe(folder / RECIPE)


def read_seen(folder: Path) -> set[str]:
    """The checksums of the targets that the model was trained or chosen on."""
    return set((folder / SEEN).read_text().split()) if (folder / SEEN).is_file() else set()


def read_weights(folder: Path, card: Card) -> bytes:
    if not (folder / WEIGHTS).is_file() or digest(content := (folder / WEIGHTS).read_bytes()) != card.weights_digest:
        raise InputError(f"{folder / WEIGHTS} is missing or damaged.")
    return content


def write_model(
    folder: Path, card: Card, recipe: Recipe, weights: bytes, scores: ImageScores | None, seen: Iterable[str]
) -> None:
    """The card is written last, so a folder that has one is whole."""
    header = [
        f"Trained on the {card.subset} subset. Validation SSIM {card.validation_ssim:.5f} at epoch {card.best_epoch}.",
        *(["Provisional: its study had not finished."] if card.provisional else []),
        *filter(None, [unused_settings(recipe, card.best_epoch)]),
    ]
    write_file(folder / WEIGHTS, weights)
    write_file(folder / RECIPE, "".join(f"# {line}\n" for line in header) + recipe.to_yaml())
    write_file(folder / SEEN, "\n".join(seen))
    if scores:
        write_file(folder / SCORES, json.dumps(mean_scores(scores), indent=2) + "\n")
    write_file(folder / CARD, json.dumps(asdict(card), indent=2) + "\n")


def mean_scores(scores: ImageScores) -> dict[str, Any]:
    """The shape that `evaluate` prints."""
    means: dict[str, Any] = {}
    for fault, measures in scores.items():
        means[fault] = {"images": len(measures["ssim"])}
        for name, values in measures.items():
            group, _, measure = name.rpartition(".")
            (means[fault].setdefault(group, {}) if group else means[fault])[measure] = statistics.fmean(values)
    return means


def model_notes(recipe: Recipe, best_epoch: int, scores: ImageScores | None) -> list[str]:
    """What a user must hear about a model."""
    return [*filter(None, [unused_settings(recipe, best_epoch)]), *harm_notes(mean_scores(scores or {}))]


def harm_notes(means: Mapping[str, Any]) -> list[str]:
    notes = [
        f"This model makes {fault}exposed images worse: {' and '.join(worse)} below the uncorrected input's."
        for fault, ours in means.items()
        if (worse := [name.upper() for name in ("psnr", "ssim") if ours[name] < ours["input"][name]])
    ]
    if (change := max((ours["well_exposed"]["delta_e"] for ours in means.values()), default=0)) > _VISIBLE_CHANGE:
        notes.append(f"It changes well-exposed frames too, by {change:.1f} CIEDE2000, so keep it to faulty ones.")
    return notes
