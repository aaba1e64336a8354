"""The report on a `train` folder."""

from pathlib import Path
from typing import TYPE_CHECKING

from tuner.model.folder import SavedModel
from tuner.report.curves import training_curves
from tuner.report.formats import columns_of
from tuner.report.rendering import Pictures, rendered
from tuner.report.trainings import overall_state, read_runs

if TYPE_CHECKING:
    from tuner.report.gallery import Example


def training_page(folder: Path, pictures: Pictures | None) -> str:
    """The page. Test frames are the first seed's."""
    runs = read_runs(folder)
    rows, models = [run.row() for run in runs], [run.model for run in runs if run.model]
    return rendered(
        "training.html",
        pictures,
        name=folder.resolve().name,
        state=overall_state(runs),
        history=runs[0].history,
        models=models,
        examples=_examples(models[0], pictures) if pictures and models else "The training has not finished.",
        charts=training_curves([run.history for run in runs]),
        columns=columns_of(rows),
        rows=rows,
    )


def _examples(saved: SavedModel, pictures: Pictures) -> "list[Example] | str":
    if pictures.data is None:
        pictures.on_note(
            reason := "A model does not know where its data is. For test frames, give tuner report --data."
        )
        return reason
    from tuner.inference.evaluation import data_for, score_model
    from tuner.inference.model import load_model
    from tuner.report.gallery import examples

    model, subset = load_model(saved.model, plugins=pictures.plugins), saved.card.subset
    dataset = data_for(saved.model, model.recipe, pictures.data, "test", subset, pictures.on_note)
    scores = score_model(model, dataset, subset, "test")
    return examples(model, subset, dataset.pairs, dataset.folder, scores, pictures.place)
