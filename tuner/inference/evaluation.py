"""Scoring a model on a split, image by image."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from tuner.config.measures import MEASURES, SIMILARITIES
from tuner.config.plugins import Plugins
from tuner.config.recipe import Recipe
from tuner.config.schema import Subset
from tuner.data.dataset import Dataset, read_dataset, with_three_splits
from tuner.data.images import Pixels
from tuner.data.pair import Split, faults_of
from tuner.data.seen import without_seen_tests
from tuner.inference.model import Model, load_model
from tuner.model.folder import mean_scores, read_card, read_seen
from tuner.model.hardware import Hardware
from tuner.model.measures import score_images
from tuner.system.errors import InputError


def score_model(
    model: Model, dataset: Dataset, subset: str, split: Split, *, in_full: bool = True
) -> dict[str, dict[str, list[float]]]:
    """PSNR and SSIM for each fault of `subset` that the data has.

    `in_full` adds the colour errors, the scores of the uncorrected input (`input.…`), and those of the
    model on the targets themselves (`well_exposed.…`), which it should leave as they are.
    """
    scores, measures = {}, MEASURES if in_full else SIMILARITIES
    for fault in (fault for fault in faults_of(subset) if dataset.select(fault, split)):
        inputs, targets = zip(*dataset.images(fault, split))
        outputs: dict[str, Iterable[Pixels]] = {"": model.correct_all(inputs)}
        if in_full:
            outputs |= {"input.": inputs, "well_exposed.": model.correct_all(targets)}
        scores[str(fault)] = {
            prefix + measure: values
            for prefix, images in outputs.items()
            for measure, values in score_images(zip(images, targets), measures, model.hardware).items()
        }
    return scores


def score_within_memory(
    model_on: Callable[[Hardware], Model], hardware: Hardware, dataset: Dataset, subset: str, *, in_full: bool = True
) -> dict[str, dict[str, list[float]]]:
    """Test scores, from the CPU if even one frame does not fit beside a training on the GPU."""
    with suppress(torch.OutOfMemoryError):
        return score_model(model_on(hardware), dataset, subset, "test", in_full=in_full)
    on_cpu = replace(hardware, device=torch.device("cpu"), precision="float32")
    return score_model(model_on(on_cpu), dataset, subset, "test", in_full=in_full)


def evaluate_model(
    folder: Path, data: Path, split: Split, subset: Subset | None, plugins: Plugins, on_note: Callable[[str], None]
) -> dict[str, Any]:
    """Mean scores for each fault of `subset`, which is by default the one that the model was trained on."""
    model, subset = load_model(folder, plugins=plugins), subset or read_card(folder).subset
    return mean_scores(score_model(model, data_for(folder, model.recipe, data, split, subset, on_note), subset, split))


def data_for(
    folder: Path, recipe: Recipe, data: Path, split: Split, subset: Subset, on_note: Callable[[str], None]
) -> Dataset:
    """The data on which the model in `folder` is scored: with the splits that it had, if the data is its own."""
    card, dataset = read_card(folder), read_dataset(data)
    own, seen = None, read_seen(folder, card)
    with suppress(InputError):
        whole = with_three_splits(dataset)
        # A fine-tuned model's own test split lacks the frames that its start had seen.
        for candidate in (whole, without_seen_tests(whole, seen, "the model")):
            if candidate.fingerprint == card.data_fingerprint:
                own = candidate.with_extra_validation(recipe.data.extra_validation)
    dataset = own or _foreign(dataset, seen, split)
    for note in dataset.notes:
        on_note(note)
    if not dataset.select(subset, split):
        raise InputError(f"{data} has no {split} pairs for the {subset} subset that this model has not seen.")
    return dataset


def _foreign(dataset: Dataset, seen: list[str], split: Split) -> Dataset:
    """Other data than the model's own: all of it if it names no splits. A test leaves out what the model has seen."""
    # This is the model's own data, but the splits that were taken from it then are not those that today's rules take.
    has_all_seen = {line.split()[0] for line in seen} <= dataset.files.keys()
    is_named = any(pair.split == split for pair in dataset.pairs) and dataset.names_splits
    if has_all_seen and not is_named and split != "test":
        raise InputError(f"{dataset.source} names no {split} split, and the one that the model had cannot be told.")
    takes_all = not dataset.names_splits or (has_all_seen and not is_named)
    pairs = [replace(pair, split=split) for pair in dataset.pairs if takes_all or pair.split == split]
    return without_seen_tests(replace(dataset, pairs=tuple(pairs)), seen, "the model")
