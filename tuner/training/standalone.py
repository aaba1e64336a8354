"""Training one recipe into a model folder. Run again after an interruption, it continues."""

from collections.abc import Callable, Container
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tuner.config.plugins import Plugins
from tuner.config.recipe import Recipe
from tuner.config.schema import Subset
from tuner.data.dataset import Dataset
from tuner.data.pair import seen_in_training
from tuner.inference.evaluation import score_within_memory
from tuner.inference.model import Model
from tuner.model.folder import CARD, HISTORY, WEIGHTS, Card, SavedModel, model_notes, write_model
from tuner.model.hardware import Hardware
from tuner.model.start import seen_by_start
from tuner.system.errors import DamagedError, InputError, listing
from tuner.system.files import (
    SLURM_FOLDER,
    digest,
    read_sealed,
    remove_partial_files,
    require_unused,
    sealed_files,
)
from tuner.system.lease import Lease
from tuner.system.stopping import Stop
from tuner.training import tensorboard
from tuner.training.checkpoint import saved_epochs
from tuner.training.epoch import Epoch
from tuner.training.history import History
from tuner.training.loop import Trainer

_CHECKPOINTS = "checkpoints"


@dataclass(frozen=True)
class Training:
    """What is trained, on what, and into which folder."""

    recipe: Recipe
    dataset: Dataset
    subset: Subset
    out: Path
    plugins: Plugins

    @property
    def sources(self) -> dict[str, dict[str, str]]:
        """The plug-ins that it depends on."""
        return self.plugins.sources(self.recipe.user_names)


def train_model(
    training: Training, stop: Stop, on_epoch: Callable[[Epoch], None], on_note: Callable[[str], None]
) -> None:
    """Train what is left of the recipe, score the best weights, and write the model."""
    out, hardware = training.out, Hardware.detect()
    training.dataset.require(training.subset)
    require_same_training(training)
    out.mkdir(parents=True, exist_ok=True)
    with Lease(out):
        history = require_same_training(training)
        if not _is_whole(out):
            seen = [*seen_in_training(training.dataset.pairs, training.subset), *seen_by_start(training.recipe.model)]
            trainer = Trainer(training.dataset, hardware, stop.check, on_note, training.plugins)
            if (weights := _finished_weights(out, training.recipe, history)) is None:
                history = _up_to_a_whole_checkpoint(out / _CHECKPOINTS, history, on_note)
                with stop.on_signals():
                    weights = _train(trainer, training, history, on_epoch)
            _score_and_write(training, trainer, weights, max(history, key=lambda epoch: epoch.score), seen)
        _remove_checkpoints(out / _CHECKPOINTS, but=())


def _score_and_write(training: Training, trainer: Trainer, weights: bytes, best: Epoch, seen: list[str]) -> None:
    recipe, model_on = training.recipe, partial(Model, training.recipe, weights, plugins=training.plugins)
    scores = score_within_memory(model_on, trainer.hardware, training.dataset, training.subset)
    card = Card(
        subset=training.subset,
        validation_ssim=best.ssim,
        validation_psnr=best.validation.get("psnr"),
        objective=recipe.objective,
        best_epoch=best.epoch,
        hardware=trainer.engine(recipe).hardware.describe(),
        data_fingerprint=training.dataset.fingerprint,
        weights_digest=digest(weights),
        notes=model_notes(recipe, best.epoch, scores),
        plugins=training.sources,
    )
    write_model(training.out, card, recipe, weights, scores, seen)


def _is_whole(out: Path) -> bool:
    with suppress(InputError):
        return bool(SavedModel.read(out))
    return False


def _finished_weights(out: Path, recipe: Recipe, history: list[Epoch]) -> bytes | None:
    """The weights of a model that has lost one of its other files."""
    if not (out / WEIGHTS).exists():
        return None
    weights = (out / WEIGHTS).read_bytes()
    if not history or history[-1].position < recipe.epochs or digest(weights) not in history[-1].weights:
        raise InputError(f"{out / WEIGHTS} is damaged, or is not this training's. Remove it to train it again.")
    return weights


def _up_to_a_whole_checkpoint(folder: Path, history: list[Epoch], on_note: Callable[[str], None]) -> list[Epoch]:
    """The epochs from the last of which the training can go on."""
    kept, first_error = list(history), None
    while kept:
        try:
            for name in filter(None, (kept[-1].checkpoint, kept[-1].weights)):
                read_sealed(folder / name)
            break
        except DamagedError as error:
            first_error = first_error or str(error)
            kept.pop()
    if first_error:
        on_note(f"{first_error} Training again from epoch {kept[-1].position + 1 if kept else 1}.")
    return kept


def _remove_checkpoints(folder: Path, but: Container[str | None]) -> None:
    for path in sealed_files(folder):
        if path.name not in but:
            path.unlink()
    remove_partial_files(folder)
    with suppress(OSError):
        folder.rmdir()


def _train(trainer: Trainer, training: Training, history: list[Epoch], on_epoch: Callable[[Epoch], None]) -> bytes:
    """Add the remaining epochs to `history`, and return the best weights."""
    recipe, subset, out = training.recipe, training.subset, training.out
    record = History(recipe, subset, training.dataset.fingerprint, training.sources, history)
    record.write(out)
    folder, last = out / _CHECKPOINTS, history[-1] if history else None
    if last is None or last.position < recipe.epochs:
        epochs = saved_epochs(trainer, recipe, subset, after=last, until=recipe.epochs, folder=folder, prefix=subset)
        with closing(epochs), closing(tensorboard.EventLog(out / tensorboard.FOLDER)) as events:
            for epoch in epochs:
                history.append(epoch)
                record.write(out)
                _remove_checkpoints(folder, but=[name for e in history[-2:] for name in (e.checkpoint, e.weights)])
                events.write(epoch)
                on_epoch(epoch)
    return read_sealed(folder / history[-1].weights)


def require_same_training(training: Training) -> list[Epoch]:
    """Refuse a folder that holds anything but this very training, and return the epochs that it has had."""
    out, epochs = training.out, list[Epoch]()
    if _is_whole(out) or ((out / CARD).exists() and not (out / HISTORY).exists()):
        saved = SavedModel.read(out)
        theirs = saved.recipe.settings() | {"subset": saved.card.subset, "data": saved.card.data_fingerprint}
        theirs |= _checksums(saved.card.plugins)
    elif (out / HISTORY).exists():
        past = History.read(out)
        theirs = past.recipe.settings() | {"subset": past.subset, "data": past.data} | _checksums(past.plugins)
        epochs = past.epochs
    else:
        require_unused(out, ignoring=[SLURM_FOLDER])
        return []
    ours = training.recipe.settings() | {"subset": training.subset, "data": training.dataset.fingerprint}
    ours |= _checksums(training.sources)
    if different := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
        raise InputError(f"{out} holds another training, which differs in {listing(different)}. Choose a new folder.")
    return epochs


def _checksums(sources: dict[str, dict[str, str]]) -> dict[str, str]:
    return {f"the plug-in that defines {name}": source["checksum"] for name, source in sources.items()}
