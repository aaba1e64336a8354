"""Training one recipe into a model folder. Run again after an interruption, it continues."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from tuner.config.recipe import Recipe
from tuner.config.schema import Subset
from tuner.data.dataset import Dataset, seen_in_training
from tuner.epoch import Epoch
from tuner.errors import DamagedError, InputError, listing
from tuner.files import SLURM_FOLDER, digest, read_sealed, remove, require_unused, write_file
from tuner.formats import FORMAT, require_known_format
from tuner.inference.evaluation import score_model
from tuner.inference.model import Model
from tuner.lease import Lease
from tuner.model.folder import CARD, HISTORY, Card, model_notes, read_card, read_recipe, write_model
from tuner.model.hardware import Hardware
from tuner.stopping import Stop
from tuner.training.checkpoint import saved_epochs
from tuner.training.loop import Trainer

_CHECKPOINTS = "checkpoints"


def train_model(
    recipe: Recipe,
    dataset: Dataset,
    subset: Subset,
    out: Path,
    stop: Stop,
    on_epoch: Callable[[Epoch], None],
    on_note: Callable[[str], None],
) -> Card:
    dataset.require(subset)
    hardware = Hardware.detect()
    _require_same_training(out, recipe, subset, dataset)
    out.mkdir(parents=True, exist_ok=True)
    with Lease(out):
        history = _require_same_training(out, recipe, subset, dataset)
        if not (out / CARD).exists():
            trainer = Trainer(dataset, hardware, stop.check, on_note)
            with stop.on_signals():
                try:
                    weights = _train(trainer, recipe, subset, dataset, out, history, on_epoch)
                except DamagedError:
                    history = []
                    weights = _train(trainer, recipe, subset, dataset, out, history, on_epoch)
            best = max(history, key=lambda epoch: epoch.score)
            scores = score_model(Model(recipe, weights, hardware), dataset, subset, "test")
            hardware, notes = trainer.engine(recipe).hardware, model_notes(recipe, best.epoch, scores)
            card = Card(
                subset, best.score, best.epoch, hardware.describe(), dataset.fingerprint, digest(weights), notes=notes
            )
            write_model(out, card, recipe, weights, scores, seen_in_training(dataset.pairs, subset))
        remove(out / _CHECKPOINTS)
    return read_card(out)


def _train(
    trainer: Trainer,
    recipe: Recipe,
    subset: Subset,
    dataset: Dataset,
    out: Path,
    history: list[Epoch],
    on_epoch: Callable[[Epoch], None],
) -> bytes:
    """Add the remaining epochs to `history`, and return the best weights."""

    def record() -> None:
        content = {"format": FORMAT, "subset": subset, "data": dataset.fingerprint, "recipe": recipe.model_dump()}
        write_file(out / HISTORY, json.dumps(content | {"epochs": [asdict(epoch) for epoch in history]}))

    record()
    folder, last = out / _CHECKPOINTS, history[-1] if history else None
    if last is None or last.position < recipe.epochs:
        epochs = saved_epochs(trainer, recipe, subset, after=last, until=recipe.epochs, folder=folder, prefix=subset)
        with closing(epochs):
            for epoch in epochs:
                history.append(epoch)
                record()
                for path in folder.iterdir():
                    if path.name not in (epoch.checkpoint, epoch.weights):
                        path.unlink()
                on_epoch(epoch)
    return read_sealed(folder / history[-1].weights)


def _require_same_training(out: Path, recipe: Recipe, subset: Subset, dataset: Dataset) -> list[Epoch]:
    """Refuse a folder that holds anything but this very training, and return the epochs that it has had."""
    epochs = []
    if (out / CARD).exists():
        card = read_card(out)
        theirs = read_recipe(out).settings() | {"subset": card.subset, "data": card.data_fingerprint}
    elif (out / HISTORY).exists():
        record = json.loads((out / HISTORY).read_bytes())
        require_known_format(record.get("format"), out / HISTORY)
        theirs = Recipe.checked(record["recipe"], out).settings() | {key: record[key] for key in ("subset", "data")}
        epochs = [Epoch(**epoch) for epoch in record["epochs"]]
    else:
        require_unused(out, ignoring=[SLURM_FOLDER])
        return []
    ours = recipe.settings() | {"subset": subset, "data": dataset.fingerprint}
    if different := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
        raise InputError(f"{out} holds another training, which differs in {listing(different)}. Choose a new folder.")
    return epochs
