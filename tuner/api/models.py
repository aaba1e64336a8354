"""Training one model, and using it."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from tuner.api.notes import OnNote
from tuner.config.plugins import PluginName, Plugins
from tuner.config.recipe import Recipe, Settings
from tuner.config.schema import Subset
from tuner.data.pair import Split
from tuner.model.folder import SavedModel, harm_notes
from tuner.system.errors import counted, listing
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
    return request.run(on_epoch=on_epoch)


def evaluate(
    model: Path, data: Path, split: Split, subset: Subset | None, plugins: Plugins, on_note: OnNote
) -> dict[str, Any]:
    """A model's mean scores for each fault, beside the uncorrected input's."""
    from tuner.inference.evaluation import evaluate_model

    scores = evaluate_model(model, data, split, subset, plugins, on_note)
    for note in harm_notes(scores):
        on_note(note)
    return scores


def enhance(
    model: Path, source: Path, target: Path, overwrite: bool, plugins: Plugins, on_note: OnNote, counter: FrameCounter
) -> None:
    """Correct an image, a folder tree or a video."""
    from tuner.inference.enhancement import plan_enhancement, run_enhancement
    from tuner.inference.model import load_model

    plan, loaded = plan_enhancement(source, target, overwrite=overwrite), load_model(model, plugins=plugins)
    if plan.skipped:
        on_note(f"Passing over {counted(len(plan.skipped), 'file')} of other kinds: {listing(plan.skipped)}")
    with counter(plan.frames) as count:
        run_enhancement(loaded, plan, count)


def export_onnx(model: Path, output: Path, plugins: Plugins) -> None:
    """Write a model as an ONNX graph."""
    from tuner.inference.onnx_export import to_onnx
    from tuner.sweep.outputs import require_replaceable, write_output

    require_replaceable(output)
    write_output(output, to_onnx(model, plugins))
