"""Keeping each champion's folder in step with the journal, without losing a model or a user's file."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

from tuner.config.schema import Subset
from tuner.data.pair import FAULTS, seen_in_training
from tuner.data.record import Record
from tuner.model.folder import MODEL_FILES, SCORES, WEIGHTS, Card, SavedModel, model_notes, read_card, write_model
from tuner.model.start import seen_by_start
from tuner.search import finals
from tuner.search.state import Study, SweepState
from tuner.sweep.folder import SweepFolder
from tuner.sweep.verdict import judge
from tuner.system.errors import InputError
from tuner.system.files import digest, file_digest, read_sealed


def promote(folder: SweepFolder, record: Record, state: SweepState, study: Study) -> None:
    """Raises `DamagedError` if the champion's weights are needed and lost."""
    target, trial = folder.champion(study.name), finals.champion(state, study)
    if trial is None or trial.best is None:
        if not study.busy:
            _make_way(folder, study.name)
            _remove_model(target)
        return
    finished, recipe = finals.is_finished(state, study), folder.recipe(study.name, trial.params)
    scores = trial.test.scores if trial.test and trial.test.as_champion else None
    is_rerun = trial.birth.role == "final"
    test_pairs = [pair for pair in record.pairs if pair.split == "test"]
    groups = {str(fault): [pair.family for pair in test_pairs if pair.fault == fault] for fault in FAULTS}
    card = Card(
        subset=cast(Subset, study.name),
        validation_ssim=trial.best.ssim,
        validation_psnr=trial.best.validation.get("psnr"),
        objective=recipe.objective,
        plugins={name: folder.manifest.plugins[name] for name in recipe.user_names},
        best_epoch=trial.best.epoch,
        hardware=trial.hardware,
        data_fingerprint=folder.manifest.data.fingerprint,
        weights_digest=trial.best.weights.removesuffix(".safetensors").rpartition("-")[2],
        trial=trial.birth.origin if is_rerun else trial.number,
        rerun=trial.number if is_rerun else None,
        provisional=not finished,
        notes=model_notes(recipe, trial.best.epoch, scores) if trial.complete else [],
        verdict=judge(study, groups).to_json() if finished else None,
    )
    with suppress(InputError):
        if asdict(replace(SavedModel.read(target).card, checksums={})) == asdict(card):
            return
    weights = (target / WEIGHTS).read_bytes() if (target / WEIGHTS).is_file() else b""
    if digest(weights) != card.weights_digest:
        weights = read_sealed(folder.checkpoints / trial.best.weights)
        _make_way(folder, study.name)
    seen = [*seen_in_training(record.pairs, study.name), *seen_by_start(recipe.model, folder.starts)]
    write_model(target, card, recipe, weights, scores, seen)


def _make_way(folder: SweepFolder, subset: str) -> None:
    """Only the leader of an unfinished search is simply overwritten."""
    target = folder.champion(subset)
    with suppress(InputError, FileNotFoundError):
        card = read_card(target)
        if card.provisional and not (target / SCORES).exists() and file_digest(target / WEIGHTS) == card.weights_digest:
            return
    set_aside(folder, subset)


def set_aside(folder: SweepFolder, subset: str) -> Path | None:
    """Move a champion's own files to a new folder, and return that."""
    source = folder.champion(subset)
    if not (source / WEIGHTS).is_file():
        _remove_model(source)
        return None
    target = folder.unused_place_aside(subset)
    target.mkdir(parents=True)
    for name in MODEL_FILES:
        with suppress(FileNotFoundError):
            (source / name).rename(target / name)
    return target


def _remove_model(target: Path) -> None:
    for name in MODEL_FILES:
        (target / name).unlink(missing_ok=True)
    with suppress(OSError):
        target.rmdir()
