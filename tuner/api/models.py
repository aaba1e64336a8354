"""Training one model, and using it."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.api.notes import OnNote, log_note
from tuner.config.plugins import PluginName, Plugins
from tuner.config.recipe import Recipe, Settings
from tuner.config.schema import SUBSETS, Subset
from tuner.data.pair import SPLITS, Split
from tuner.model.folder import SavedModel, harm_notes, read_card, warnings_of
from tuner.system.errors import InputError, counted, listing, unknown
from tuner.training.epoch import Epoch

FrameCounter = Callable[[int | None], AbstractContextManager[Callable[[], None]]]
"""Given the number of frames, if that is known, it yields what to call after each."""


def train(
    recipe: Recipe | str | Path,
    data: str | Path,
    subset: Subset,
    out: str | Path,
    *,
    settings: Settings | None = None,
    longer: float = 1,
    plugins: Iterable[PluginName] = (),
    on_epoch: Callable[[Epoch], None] = lambda _: None,
) -> SavedModel:
    """Train one recipe into the folder `out`, or continue doing so. `longer` stretches its schedule."""
    from tuner.api.requests import TrainRequest

    request = TrainRequest(recipe, Path(data), subset, Path(out), settings or {}, longer, None, Plugins.given(plugins))
    return request.run(on_epoch=on_epoch)[0]


def train_seeds(
    recipe: Recipe | str | Path,
    data: str | Path,
    subset: Subset,
    out: str | Path,
    seeds: int,
    *,
    settings: Settings | None = None,
    longer: float = 1,
    plugins: Iterable[PluginName] = (),
    on_epoch: Callable[[Epoch], None] = lambda _: None,
) -> list[SavedModel]:
    """The same on the recipe's seed and those after it, each in a folder of its own below `out`."""
    from tuner.api.requests import TrainRequest

    request = TrainRequest(recipe, Path(data), subset, Path(out), settings or {}, longer, None, Plugins.given(plugins))
    return replace(request, seeds=seeds).run(on_epoch=on_epoch)


def evaluate(
    model: str | Path,
    data: str | Path,
    *,
    split: Split = "test",
    subset: Subset | None = None,
    plugins: Iterable[PluginName] = (),
    on_note: OnNote = log_note,
) -> dict[str, Any]:
    """A model's mean scores for each fault, beside the uncorrected input's, as `evaluate --json` prints them."""
    for what, name, valid in (("split", split, SPLITS), ("subset", subset, SUBSETS)):
        if name is not None and name not in valid:
            raise InputError(unknown(what, name, valid))
    from tuner.inference.evaluation import evaluate_model

    scores = evaluate_model(Path(model), Path(data), split, subset, Plugins.given(plugins), on_note)
    for note in harm_notes(scores):
        on_note(note)
    return scores


def enhance(
    model: Path,
    source: Path,
    target: Path,
    *,
    overwrite: bool,
    image_format: str | None,
    plugins: Plugins,
    on_note: OnNote,
    counter: FrameCounter,
) -> None:
    """Correct an image, a folder tree or a video."""
    from tuner.inference.enhancement import run_enhancement
    from tuner.inference.enhancement_plan import plan_enhancement
    from tuner.inference.model import load_model

    plan = plan_enhancement(source, target, overwrite=overwrite, image_format=image_format)
    loaded = load_model(model, plugins=plugins)
    for note in warnings_of(read_card(model)):
        on_note(note)
    if plan.skipped:
        on_note(f"Passing over {counted(len(plan.skipped), 'file')} of other kinds: {listing(plan.skipped)}")
    with counter(plan.frames) as count:
        run_enhancement(loaded, plan, count)


def export_onnx(model: Path, output: Path, plugins: Plugins) -> None:
    """Write a model as an ONNX graph."""
    from tuner.inference.onnx_export import to_onnx
    from tuner.sweep.outputs import require_no_other_format, require_replaceable, write_output

    require_no_other_format(output, "onnx")
    require_replaceable(output)
    write_output(output, to_onnx(model, plugins))
