"""Scoring a model on a split, image by image."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tuner.config.schema import Subset
from tuner.data.dataset import Dataset, load_dataset
from tuner.data.images import Pixels
from tuner.data.pair import Split, faults_of
from tuner.inference.model import Model, load_model
from tuner.model.folder import mean_scores, read_card
from tuner.model.scores import score_images


def score_model(
    model: Model, dataset: Dataset, subset: str, split: Split, *, in_full: bool = True
) -> dict[str, dict[str, list[float]]]:
    """PSNR and SSIM for each fault of `subset` that the data has.

    `in_full` adds the colour errors, the scores of the uncorrected input (`input.…`), and those of the
    model on the targets themselves (`well_exposed.…`), which it should leave as they are.
    """
    dataset = dataset.with_extra_validation(model.recipe.data.extra_validation)
    scores = {}
    for fault in (fault for fault in faults_of(subset) if fault in dataset.faults):
        inputs, targets = zip(*dataset.images(fault, split))
        outputs: dict[str, Iterable[Pixels]] = {"": model.correct_all(inputs)}
        if in_full:
            outputs |= {"input.": inputs, "well_exposed.": model.correct_all(targets)}
        scores[str(fault)] = {
            prefix + measure: values
            for prefix, images in outputs.items()
            for measure, values in score_images(zip(images, targets), in_full, model.hardware.threads).items()
        }
    return scores


def evaluate_model(
    folder: Path, data: Path, split: Split, subset: Subset | None, on_note: Callable[[str], None]
) -> dict[str, Any]:
    """Mean scores for each fault of `subset`, which is by default the one that the model was trained on."""
    model, dataset = load_model(folder), load_dataset(data)
    subset = subset or read_card(folder).subset
    if subset != "combined":
        dataset.require(subset)
    for note in dataset.notes:
        on_note(note)
    return mean_scores(score_model(model, dataset, subset, split))
