"""The commands that train or use one model."""

from pathlib import Path
from typing import Any

import click

from tuner.cli import options
from tuner.cli.printing import command, note, print_json, scores_table
from tuner.errors import InputError, counted, listing
from tuner.stopping import Stop, Stopped

_model = click.argument("model", type=options.PATH)


@click.command()
@click.argument("recipe", type=options.FileOrBuiltin("recipe"))
@options.data
@click.option("--subset", type=options.SUBSET, required=True)
@click.option("--out", type=options.PATH, required=True, help="The model's folder.")
@options.assignments
@click.option(
    "--longer", type=float, default=1, metavar="X", help="Train X times as long, with the schedule stretched."
)
@options.time_limit
@options.as_json
def train(
    recipe: str,
    data: Path,
    subset: Any,
    out: Path,
    assignments: tuple[str, ...],
    longer: float,
    time_limit: float | None,
    as_json: bool,
) -> None:
    """Train one RECIPE. If it is interrupted, the same command continues it.

    RECIPE is a YAML file, or one of compact, lmspec-fast, lmspec, baseline, paper-over, paper-under, paper-combined.
    """
    stop = Stop(time_limit)
    from tuner.config.recipe_file import load_recipe, parse_assignments
    from tuner.data.dataset import load_dataset
    from tuner.epoch import Epoch
    from tuner.model.folder import SavedModel

    loaded = load_recipe(recipe, parse_assignments(assignments), subset).longer(longer)
    dataset = load_dataset(data)
    for text in dataset.notes:
        note(text)
    from tuner.training.standalone import train_model

    def show(epoch: Epoch) -> None:
        figures = f"loss {epoch.loss:.4f}  validation SSIM {epoch.score:.4f}  {epoch.seconds:.1f}s"
        note(f"epoch {epoch.epoch}/{loaded.epochs}  {figures}" + "  (plateau)" * (epoch.position > epoch.epoch))

    try:
        card = train_model(loaded, dataset, subset, out, stop, show, note)
    except Stopped as stopped:
        stopped.add_note("Every finished epoch is saved. Run the same command to go on.")
        raise
    scores = SavedModel.read(out).scores or {}
    for text in card.notes:
        note(text)
    if as_json:
        print_json({"validation_ssim": card.validation_ssim, "model": str(out.absolute()), "scores": scores})
        return
    click.echo(f"Best validation SSIM {card.validation_ssim:.5f}, at epoch {card.best_epoch}. On the test split:\n")
    click.echo(f"{scores_table(scores)}\n\nNext: {command('enhance', out, 'FRAMES', 'CORRECTED')}")


@click.command()
@_model
@options.data
@click.option("--split", type=click.Choice(["train", "validation", "test"]), default="test", show_default=True)
@click.option("--subset", type=options.SUBSET, help="[default: the one that the model was trained on]")
@options.as_json
def evaluate(model: Path, data: Path, split: Any, subset: Any, as_json: bool) -> None:
    """Score a MODEL folder, beside the uncorrected input."""
    from tuner.inference.evaluation import evaluate_model
    from tuner.model.folder import harm_notes

    scores = evaluate_model(model, data, split, subset, note)
    for text in harm_notes(scores):
        note(text)
    print_json(scores) if as_json else click.echo(scores_table(scores))


@click.command()
@_model
@click.argument("source", metavar="INPUT", type=options.PATH)
@click.argument("target", metavar="OUTPUT", type=options.PATH)
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist. Inputs are never replaced.")
def enhance(model: Path, source: Path, target: Path, overwrite: bool) -> None:
    """Correct an image, a folder tree or a video."""
    from tuner.cli.counter import counting
    from tuner.inference.enhancement import plan_enhancement, run_enhancement
    from tuner.inference.model import load_model

    plan, loaded = plan_enhancement(source, target, overwrite=overwrite), load_model(model)
    if plan.skipped:
        note(f"Passing over {counted(len(plan.skipped), 'file')} of other kinds: {listing(plan.skipped)}")
    with counting(plan.frames) as count:
        run_enhancement(loaded, plan, count)


@click.command()
@_model
@options.output
def onnx(model: Path, output: Path | None) -> None:
    """Export a MODEL folder to ONNX, for frames of any size."""
    if output is None:
        raise InputError("Give the file to write with -o, such as -o model.onnx.")
    from tuner.cli.printing import write_output
    from tuner.inference.onnx_export import to_onnx
    from tuner.results.outputs import require_replaceable

    require_replaceable(output)
    write_output(to_onnx(model), output)
