"""A training's state on disk: a checkpoint to go on from, and the best weights so far."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.torch
import torch

from tuner.files import read_sealed, write_sealed
from tuner.training.engine import Tensors
from tuner.training.loop import State
from tuner.training.schedule import Progress

_PROGRESS = "progress"


@dataclass(frozen=True)
class Saved:
    """File names. A finished training has weights and no checkpoint."""

    checkpoint: str | None
    weights: str


def _write(folder: Path, stem: str, tensors: Tensors) -> str:
    content = safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()})
    return write_sealed(folder, stem, ".safetensors", content)


def save_state(folder: Path, stem: str, state: State, *, weights: str | None, finished: bool) -> Saved:
    """Write `state`. `weights` names a file that holds its best weights already, if there is one."""
    weights = weights or _write(folder, f"{stem}-weights", state.best_weights)
    if finished:
        return Saved(None, weights)
    progress = torch.tensor(list(json.dumps(asdict(state.progress)).encode()), dtype=torch.uint8)
    return Saved(_write(folder, f"{stem}-state", {**state.tensors, _PROGRESS: progress}), weights)


def load_state(folder: Path, saved: Saved | None) -> State:
    """Raises `DamagedError` if a file is missing or has changed."""
    if saved is None or saved.checkpoint is None:
        return State()
    tensors, weights = (safetensors.torch.load(read_sealed(folder / name)) for name in (saved.checkpoint, saved.weights))
    return State(Progress(**json.loads(bytes(tensors.pop(_PROGRESS).tolist()))), tensors, weights)
