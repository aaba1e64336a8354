"""Training with every epoch saved: a checkpoint to go on from, and the best weights so far."""

import json
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import torch

from tuner.config.recipe import Recipe
from tuner.system.files import read_sealed, write_sealed
from tuner.system.pipeline import prefetched
from tuner.training.epoch import Epoch
from tuner.training.layout import Tensors
from tuner.training.loop import FinishedEpoch, Trainer, TrainingState
from tuner.training.schedule import Progress

_PROGRESS = "progress"
_TRAINING_THREAD = ThreadPoolExecutor(1, "training")


def saved_epochs(
    trainer: Trainer, recipe: Recipe, subset: str, *, after: Epoch | None, until: int, folder: Path, prefix: str
) -> Generator[Epoch, None, None]:
    """Yield each epoch once its files are written. Meanwhile the next epoch trains, but never more than that one.

    Raises `DamagedError` if the files of `after` are missing or have changed.
    """

    def timed() -> Iterator[tuple[FinishedEpoch, float]]:
        start = time.perf_counter()
        for trained in trainer.epochs(recipe, subset, _load(folder, after), until):
            yield trained, time.perf_counter() - start
            start = time.perf_counter()

    weights = after.weights if after else ""
    try:
        for trained, seconds in prefetched(timed(), _TRAINING_THREAD):
            state, stem = trained.state, f"{prefix}-epoch{trained.epoch}"
            if state.progress.best_epoch == trained.epoch:
                weights = _write(folder, f"{stem}-weights", state.best_weights)
            checkpoint = None if state.progress.finished(recipe) else _write(folder, f"{stem}-state", _packed(state))
            yield Epoch(
                epoch=trained.epoch,
                position=state.progress.position,
                score=trained.score,
                loss=trained.loss,
                seconds=seconds,
                checkpoint=checkpoint,
                weights=weights,
                validation=trained.validation,
                terms={name: float(f"{value:.6g}") for name, value in trained.terms.items()},
            )
    finally:
        trainer.cancel.set()
        _TRAINING_THREAD.submit(trainer.cancel.clear).result()


def _write(folder: Path, stem: str, tensors: Tensors) -> str:
    content = safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()})
    return write_sealed(folder, stem, ".safetensors", content)


def _packed(state: TrainingState) -> Tensors:
    progress = json.dumps(asdict(state.progress)).encode()
    return {**state.tensors, _PROGRESS: torch.tensor(list(progress), dtype=torch.uint8)}


def _load(folder: Path, epoch: Epoch | None) -> TrainingState:
    if epoch is None or epoch.checkpoint is None:
        return TrainingState()
    tensors, weights = (
        safetensors.torch.load(read_sealed(folder / name)) for name in (epoch.checkpoint, epoch.weights)
    )
    return TrainingState(Progress(**json.loads(bytes(tensors.pop(_PROGRESS).tolist()))), tensors, weights)
