"""Where the trainings in a `train` folder stand, and their rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tuner.model.folder import CARD, HISTORY, SavedModel, training_folders
from tuner.report.formats import Row
from tuner.system.errors import InputError
from tuner.system.lease import live_holder
from tuner.training.epoch import Epoch
from tuner.training.history import History

State = Literal["running", "finished", "interrupted"]


@dataclass(frozen=True)
class Run:
    """One seed's training."""

    folder: Path
    state: State
    history: History
    model: SavedModel | None

    def row(self) -> Row:
        """As `status` and `trials` list it."""
        history, best = self.history, self.history.best
        return {
            "subset": history.subset,
            "seed": history.recipe.seed,
            "state": self.state,
            "epochs": len(history.epochs),
            "planned_epochs": history.recipe.epochs,
            "best_epoch": best.epoch if best else None,
            **validation_cells(best),
            "seconds": round(sum(epoch.seconds for epoch in history.epochs), 2),
        }

    def epoch_rows(self) -> list[Row]:
        """With the columns of a sweep's epochs."""
        recipe, epochs = self.history.recipe, self.history.epochs
        terms = list(dict.fromkeys(name for epoch in epochs for name in epoch.terms))
        return [
            {
                "subset": self.history.subset,
                "seed": recipe.seed,
                "epoch": epoch.epoch,
                "phase": 1 + (epoch.epoch > recipe.phase1.epochs),
                "discriminator": recipe.adversarial and epoch.epoch > recipe.discriminator_start,
                **epoch_cells(epoch, terms),
            }
            for epoch in epochs
        ]


def read_runs(folder: Path) -> list[Run]:
    """One training, or one for each seed."""
    runs = []
    for path in training_folders(folder):
        if not (path / HISTORY).exists():
            raise InputError(f"{path} has no {HISTORY}. If it is a sweep's champion, give the sweep's folder.")
        is_running = live_holder(path) is not None
        model = SavedModel.read(path) if (path / CARD).exists() else None
        state: State = "finished" if model else "running" if is_running else "interrupted"
        runs.append(Run(path, state, History.read(path), model))
    return runs


def overall_state(runs: list[Run]) -> State:
    """Finished only if all are."""
    states: tuple[State, ...] = ("running", "interrupted", "finished")
    return next(state for state in states if any(run.state == state for run in runs))


def validation_cells(epoch: Epoch | None) -> Row:
    """An epoch's validation scores, by column."""
    return {"validation_ssim": epoch and epoch.ssim, "validation_psnr": epoch and epoch.validation.get("psnr")}


def epoch_cells(epoch: Epoch, terms: list[str]) -> Row:
    """All that was measured in an epoch."""
    losses = {"loss": epoch.loss, **{f"term.{name}": epoch.terms.get(name) for name in terms}}
    return {**validation_cells(epoch), **losses, "seconds": round(epoch.seconds, 3)}
