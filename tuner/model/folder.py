"""A model folder: weights, the recipe that trained them, and what is known about them. It needs no torch."""

import json
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tuner.config.measures import MEASURES, SIMILARITIES
from tuner.config.recipe import Recipe
from tuner.config.schema import Subset
from tuner.config.timeline import unused_settings
from tuner.config.yaml_text import parse_yaml, read_yaml, values_digest
from tuner.system.errors import InputError, listing
from tuner.system.files import digest, write_files
from tuner.system.formats import FORMAT, require_known_format
from tuner.system.shell import command

CARD, WEIGHTS, RECIPE, SCORES = "model.json", "model.safetensors", "recipe.yaml", "scores.json"
HISTORY, SEEN = "training.json", "seen.txt"
MODEL_FILES = (WEIGHTS, RECIPE, SEEN, SCORES, CARD)
_VISIBLE_CHANGE = 3.0

ImageScores = Mapping[str, Mapping[str, list[float]]]
"""By test set and then by measure, one number an image. `input.psnr` is the uncorrected input's PSNR."""


@dataclass(frozen=True)
class Card:
    """The content of `model.json`."""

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
    objective: str = "ssim"
    validation_psnr: float | None = None
    plugins: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each name that a plug-in defined, that plug-in's file and checksum."""
    checksums: dict[str, str] = field(default_factory=dict)
    """Of the recipe, the scores and the frames seen, by file name. Formats 1 and 2 have none."""
    format: int = FORMAT

    def validation_text(self) -> str:
        """The validation score by which the model was chosen, such as `SSIM 0.95120`."""
        if self.objective == "psnr":
            return f"PSNR {self.validation_psnr:.3f}"
        return f"SSIM {self.validation_ssim:.5f}"


_CARD = TypeAdapter(Card)


@dataclass(frozen=True)
class SavedModel:
    """What a model folder says. `scores` is None until the test split has been scored."""

    model: Path
    card: Card
    recipe: Recipe
    scores: dict[str, Any] | None

    @classmethod
    def read(cls, folder: Path) -> "SavedModel":
        """Read a model folder, and check that it is whole."""
        card = read_card(folder)
        try:
            read_weights(folder, card)
            read_seen(folder, card)
            return cls(folder, card, read_verified_recipe(folder, card), _read_scores(folder, card))
        except InputError:
            if read_card(folder) == card:
                raise
            return cls.read(folder)  # A running sweep has just promoted another.

    def to_json(self) -> dict[str, Any]:
        """What `best --json` prints for it."""
        card = self.card
        return {
            "trial": card.trial,
            "rerun": card.rerun,
            "validation_ssim": card.validation_ssim,
            "validation_psnr": card.validation_psnr,
            "model": str(self.model),
            "recipe": self.recipe.model_dump(),
            "provisional": card.provisional,
            "scores": self.scores,
            "verdict": card.verdict,
            "notes": card.notes,
        }


def seed_folder(folder: Path, seed: int) -> Path:
    """Where `train --seeds` puts one seed's model."""
    return folder / f"seed-{seed}"


def training_folders(folder: Path) -> list[Path]:
    """The folder itself if it holds a model or a training, or else those of its seeds that do."""

    def has_begun(path: Path) -> bool:
        return any((path / name).exists() for name in (CARD, HISTORY, WEIGHTS))

    if has_begun(folder):
        return [folder]
    seeds = (path for path in folder.glob("seed-*") if path.name.removeprefix("seed-").isdigit() and has_begun(path))
    return sorted(seeds, key=lambda path: int(path.name.removeprefix("seed-")))


def _damaged(path: Path, how: str = "missing or damaged") -> InputError:
    folder = path.absolute().parent
    remedy = "Restore it from a copy, or run the same `tuner train` again."
    if folder.parent.name == "champions":
        remedy = f"To restore it: {command('resume', folder.parents[1])}"
    return InputError(f"{path} is {how}. {remedy}")


def read_card(folder: Path) -> Card:
    """Read what a model folder says about its weights."""
    if not (folder / CARD).is_file():
        if (folder / WEIGHTS).exists() or folder.parent.name == "champions":
            raise _damaged(folder / CARD)
        inside = sorted(path.parent for path in folder.glob(f"champions/*/{CARD}"))
        inside += [path for path in training_folders(folder) if path != folder]
        advice = f" Its models are {listing(inside)}." if inside else ""
        raise InputError(f"{folder} is not a model folder: it has no {CARD}.{advice}")
    try:
        content = json.loads((folder / CARD).read_bytes())
        require_known_format(content.get("format"), folder / CARD)
        card = _CARD.validate_python(content)
        if card.verdict is not None and not card.verdict.keys() >= {"outcome", "text", "looks", "discriminator"}:
            raise ValueError
        return card
    except (ValueError, TypeError, AttributeError, FileNotFoundError):
        raise _damaged(folder / CARD) from None


def read_verified_recipe(folder: Path, card: Card) -> Recipe:
    """The recipe that trained the weights. One that was cut short or edited is refused."""
    try:
        content = read_yaml(folder / RECIPE)
        recipe = Recipe.checked(content, folder / RECIPE)
    except InputError:
        raise _damaged(folder / RECIPE) from None
    # Without a checksum, only the absence of the last key shows a cut.
    if "early_stopping" not in content or card.checksums.get(RECIPE) not in (None, values_digest(content)):
        raise _damaged(folder / RECIPE, "not the recipe that trained these weights: it was edited or damaged")
    return recipe


def _verified(path: Path, checksum: str | None) -> bytes:
    content = path.read_bytes() if path.is_file() else b""
    if not content or checksum not in (None, digest(content)):
        raise _damaged(path)
    return content


def read_seen(folder: Path, card: Card) -> list[str]:
    """A line for each target that the model was trained or chosen on: its checksum, and its look if known."""
    lines = _verified(folder / SEEN, card.checksums.get(SEEN)).decode(errors="replace").splitlines()
    return [line for line in lines if line.strip()]


def _read_scores(folder: Path, card: Card) -> dict[str, Any] | None:
    if card.provisional and not (folder / SCORES).exists():
        return None
    try:
        return dict(json.loads(_verified(folder / SCORES, card.checksums.get(SCORES))))
    except (ValueError, TypeError):
        raise _damaged(folder / SCORES) from None


def read_weights(folder: Path, card: Card) -> bytes:
    """The content of the weights' file, if it is the one that the card describes."""
    return _verified(folder / WEIGHTS, card.weights_digest)


def write_model(
    folder: Path, card: Card, recipe: Recipe, weights: bytes, scores: ImageScores | None, seen: Iterable[str]
) -> None:
    """Write a model's own files, and leave any others in the folder as they are. The card is placed last."""
    header = [
        f"Trained on the {card.subset} subset. Validation {card.validation_text()} at epoch {card.best_epoch}.",
        *(["Provisional: its study had not finished."] if card.provisional else []),
        *filter(None, [unused_settings(recipe, card.best_epoch)]),
        *_needs(card),
    ]
    texts = {SEEN: "\n".join(sorted(set(seen)))}
    if scores:
        texts[SCORES] = json.dumps(mean_scores(scores), indent=2) + "\n"
    checksums = {name: digest(text.encode()) for name, text in texts.items()}
    texts[RECIPE] = "".join(f"# {line}\n" for line in header) + recipe.to_yaml()
    checksums[RECIPE] = values_digest(parse_yaml(texts[RECIPE], RECIPE))
    texts[CARD] = json.dumps(asdict(replace(card, checksums=checksums)), indent=2) + "\n"
    if not scores:
        (folder / SCORES).unlink(missing_ok=True)
    write_files(folder, {WEIGHTS: weights} | {name: text.encode() for name, text in texts.items()})


def _needs(card: Card) -> list[str]:
    if not card.plugins:
        return []
    files = listing(dict.fromkeys(ascii(source["file"]) for source in card.plugins.values()))
    cores = card.hardware.get("threads")
    return [f"It needs the plug-in {files}, and for the same bits {cores} core(s)."]


def mean_scores(scores: ImageScores) -> dict[str, Any]:
    """The shape that `evaluate` prints."""
    means: dict[str, Any] = {}
    for fault, measures in scores.items():
        means[fault] = {"images": len(next(iter(measures.values())))}
        for name, values in measures.items():
            group, _, measure = name.rpartition(".")
            (means[fault].setdefault(group, {}) if group else means[fault])[measure] = statistics.fmean(values)
    return means


def model_notes(recipe: Recipe, best_epoch: int, scores: ImageScores | None) -> list[str]:
    """What a user must hear about a model."""
    return [*filter(None, [unused_settings(recipe, best_epoch)]), *harm_notes(mean_scores(scores or {}))]


def warnings_of(card: Card) -> list[str]:
    """What whoever corrects frames with a model must hear again."""
    provisional = ["This model is provisional: its study had not finished."] if card.provisional else []
    return [*provisional, *(note for note in card.notes if not note.startswith("The best epoch"))]


def _worse_than_the_input(scores: Mapping[str, Any]) -> list[str]:
    return [MEASURES[name].label for name in SIMILARITIES if name in scores and scores[name] < scores["input"][name]]


def harm_notes(means: Mapping[str, Any]) -> list[str]:
    """Warnings, if the scores show that the model makes frames worse or changes good ones."""
    notes = [
        f"This model makes {fault}exposed images worse: {' and '.join(worse)} below the uncorrected input's."
        for fault, ours in means.items()
        if (worse := _worse_than_the_input(ours))
    ]
    if (change := max((ours["well_exposed"]["delta_e"] for ours in means.values()), default=0)) > _VISIBLE_CHANGE:
        notes.append(
            f"This model changes well-exposed frames too, by {change:.1f} CIEDE2000 (a difference in colour, of which "
            "about 2 is just visible), so keep it to faulty ones."
        )
    return notes
