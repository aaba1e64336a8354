"""The commands that train or use one model."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tuner.cli import options
from tuner.cli.printing import note, print_json, scores_table
from tuner.config.measures import MEASURES
from tuner.config.plugins import Plugins
from tuner.system.errors import InputError
from tuner.system.shell import command

if TYPE_CHECKING:
    from tuner.api.requests import TrainRequest
    from tuner.training.epoch import Epoch

_model = click.argument("model", type=options.PATH)


@click.command()
@click.argument("recipe", type=options.FileOrBuiltin("recipe"))
@options.data
@click.option("--subset", type=options.SUBSET, required=True)
@click.option("--out", type=options.PATH, required=True, help="The model's folder.")
@options.settings
@click.option(
    "--longer", type=float, default=1, metavar="X", help="Train X times as long, with the schedule stretched."
)
@options.time_limit
@options.plugins
@options.as_json
def train(as_json: bool, **parameters: Any) -> None:
    """Train one RECIPE. If it is interrupted, the same command continues it.

    RECIPE is a YAML file, or one of compact, lmspec-fast, lmspec, baseline, paper-over, paper-under, paper-combined.
    """
    request = train_request(**parameters)
    epochs = request.loaded_recipe().epochs

    def show(epoch: "Epoch") -> None:
        scores = ", ".join(f"{MEASURES[name].label} {MEASURES[name].text(v)}" for name, v in epoch.validation.items())
        figures = f"loss {epoch.loss:.4f}  validation {scores}  {epoch.seconds:.1f}s"
        note(f"epoch {epoch.epoch}/{epochs}  {figures}" + ("  (plateau)" if epoch.position > epoch.epoch else ""))

    saved = request.run(note, show)
    card = saved.card
    for text in card.notes:
        note(text)
    if as_json:
        validation = {"validation_ssim": card.validation_ssim, "validation_psnr": card.validation_psnr}
        print_json({**validation, "model": str(saved.model), "scores": saved.scores})
        return
    click.echo(f"Best validation {card.validation_text()}, at epoch {card.best_epoch}. On the test split:\n")
    click.echo(f"{scores_table(saved.scores or {})}\n\nNext: {command('enhance', saved.model, 'FRAMES', 'CORRECTED')}")


def train_request(plugins: tuple[str, ...], **parameters: Any) -> "TrainRequest":
    """The request that `train`'s parameters stand for."""
    from tuner.api.requests import TrainRequest

    return TrainRequest(**parameters, plugins=Plugins.given(plugins))


@click.command()
@_model
@options.data
@click.option("--split", type=click.Choice(["train", "validation", "test"]), default="test", show_default=True)
@click.option("--subset", type=options.SUBSET, help="[default: the one that the model was trained on]")
@options.plugins
@options.as_json
def evaluate(model: Path, data: Path, split: Any, subset: Any, plugins: tuple[str, ...], as_json: bool) -> None:
    """Score a MODEL folder, beside the uncorrected input."""
    from tuner.api import models

    scores = models.evaluate(model, data, split, subset, Plugins.given(plugins), note)
    if as_json:
        print_json(scores)
    else:
        click.echo(scores_table(scores))


@click.command()
@_model
@click.argument("source", metavar="INPUT", type=options.PATH)
@click.argument("target", metavar="OUTPUT", type=options.PATH)
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist. Inputs are never replaced.")
@options.plugins
def enhance(model: Path, source: Path, target: Path, overwrite: bool, plugins: tuple[str, ...]) -> None:
    """Correct an image, a folder tree or a video."""
    from tuner.api import models
    from tuner.cli.counter import counting

    models.enhance(model, source, target, overwrite, Plugins.given(plugins), note, counting)


@click.command()
@_model
@options.output
@options.plugins
def onnx(model: Path, output: Path | None, plugins: tuple[str, ...]) -> None:
    """Export a MODEL folder to ONNX, for frames of any size."""
    if output is None:
        raise InputError("Give the file to write with -o, such as -o model.onnx.")
    from tuner.api.models import export_onnx

    export_onnx(model, output, Plugins.given(plugins))
    note(f"Wrote {output}")
