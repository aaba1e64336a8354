"""Keeping each champion's folder in step with the journal."""

from contextlib import suppress
from dataclasses import asdict
from typing import cast

from tuner.config.schema import Subset
from tuner.data.dataset import recorded_pairs, seen_in_training
from tuner.errors import InputError
from tuner.files import appearing, read_sealed, remove
from tuner.model.folder import Card, model_notes, read_card, read_weights, write_model
from tuner.results.folder import SweepFolder
from tuner.results.verdict import judge
from tuner.search import finals
from tuner.search.state import State, Study


def promote(folder: SweepFolder, state: State, study: Study) -> None:
    """Raises `DamagedError` if the champion's weights are needed and lost."""
    target, trial = folder.champion(study.name), finals.champion(state, study)
    if trial is None or trial.best is None:
        if not study.busy:
            remove(target)
        return
    finished, recipe = finals.is_finished(state, study), folder.recipe(study.name, trial.params)
    scores = trial.test.scores if trial.test and trial.test.as_champion else None
    is_rerun = trial.birth.role == "final"
    card = Card(
        subset=cast(Subset, study.name),
        validation_ssim=trial.best.score,
        best_epoch=trial.best.epoch,
        hardware=trial.hardware,
        data_fingerprint=folder.manifest.data.fingerprint,
        weights_digest=trial.best.weights.removesuffix(".safetensors").rpartition("-")[2],
        trial=trial.birth.origin if is_rerun else trial.number,
        rerun=trial.number if is_rerun else None,
        provisional=not finished,
        notes=model_notes(recipe, trial.best.epoch, scores) if trial.complete else [],
        verdict=asdict(judge(study)) if finished else None,
    )
    weights = None
    with suppress(InputError):
        weights = read_weights(target, card)
        if read_card(target) == card:
            return
    weights = weights or read_sealed(folder.checkpoints / trial.best.weights)
    seen = seen_in_training(recorded_pairs(folder.pairs.read_text()), study.name)
    with appearing(target) as scratch:
        write_model(scratch, card, recipe, weights, scores, seen)
        remove(target)
