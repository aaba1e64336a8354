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
    from tuner.model.folder import SavedModel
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
@click.option("--seeds", type=int, metavar="N", help="Train N times, on the recipe's seed and those after it.")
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

    models = request.run(note, show)
    for text in dict.fromkeys(text for saved in models for text in saved.card.notes):
        note(text)
    if as_json:
        results = [_result(saved) for saved in models]
        print_json({"model": str(request.out.absolute()), "seeds": results} if request.seeds else results[0])
        return
    for saved in models:
        seed = f"Seed {saved.recipe.seed}: best" if request.seeds else "Best"
        click.echo(
            f"{seed} validation {saved.card.validation_text()}, at epoch {saved.card.best_epoch}. On the test split:"
        )
        click.echo(f"\n{scores_table(saved.scores or {})}\n")
    use = (
        ("compare", request.out, "--data", request.data)
        if request.seeds
        else ("enhance", request.out, "FRAMES", "CORRECTED")
    )
    click.echo(f"Next: {command(*use, *(f'--plugin={plugin.name}' for plugin in request.plugins.located))}")


def _result(saved: "SavedModel") -> dict[str, Any]:
    validation = {"validation_ssim": saved.card.validation_ssim, "validation_psnr": saved.card.validation_psnr}
    return {**validation, "model": str(saved.model), "scores": saved.scores}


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

    scores = models.evaluate(model, data, split=split, subset=subset, plugins=plugins, on_note=note)
    if as_json:
        print_json(scores)
    else:
        click.echo(scores_table(scores))


@click.command()
@_model
@click.argument("source", metavar="INPUT", type=options.PATH)
@click.argument("target", metavar="OUTPUT", type=options.PATH)
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist. Inputs are never replaced.")
@click.option(
    "--format",
    "image_format",
    type=click.Choice(["png", "tif", "bmp", "jpg", "webp"], case_sensitive=False),
    help="For images. The first three lose nothing. [default: each input's own]",
)
@options.plugins
def enhance(plugins: tuple[str, ...], **parameters: Any) -> None:
    """Correct an image, a folder tree or a video."""
    from tuner.api import models
    from tuner.cli.counter import counting

    models.enhance(**parameters, plugins=Plugins.given(plugins), on_note=note, counter=counting)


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
