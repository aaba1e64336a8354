"""The report on a sweep: one HTML file that needs no network."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.data.pair import Pair
from tuner.model.folder import SavedModel
from tuner.report import curves, tables
from tuner.report.charts import Chart
from tuner.report.comparison import compare
from tuner.report.formats import columns_of
from tuner.report.influence import Group, influences
from tuner.report.rendering import Pictures, rendered
from tuner.search import finals
from tuner.search.effects import LEAST_TRIALS
from tuner.search.state import Study, SweepState
from tuner.sweep.champions import read_champions
from tuner.sweep.edges import widening
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import read_state
from tuner.sweep.status import champion_problems, current_activity, status_of
from tuner.system.errors import InputError

if TYPE_CHECKING:
    from tuner.report.gallery import Example


@dataclass(frozen=True)
class Section:
    """All that the page shows of one study."""

    name: str
    champion: SavedModel | None
    settings: dict[str, tuple[Any, Any]]
    """The champion's value and the reference's, of each setting that is searched or differs."""
    examples: "list[Example] | str"
    """Or why there are none."""
    curves: Chart | None
    cost: Chart | None
    influences: list[Group]


def report_page(folder: SweepFolder, pictures: Pictures | None, ended: SweepState | None = None) -> str:
    """The page. Without `pictures` it has no frames and no file names.

    `ended` is the state of a sweep whose driver is just leaving, and so must not be shown as running.
    """
    activity = None if ended else current_activity(folder)
    state = ended or read_state(folder)
    if activity is None and not ended and (problems := champion_problems(folder, state)):
        raise InputError(next(iter(problems.values())))
    champions, frames = read_champions(folder), _Frames(folder, pictures) if pictures else None
    rows = tables.trial_rows(folder, state, activity, None, finals=True)
    failures = defaultdict(list)
    for row in rows:
        if row["failure"]:
            failures[row["failure"]].append(f"{row['subset']} {row['trial']}")
    return rendered(
        "report.html",
        pictures,
        name=folder.path.name,
        manifest=folder.manifest,
        status=status_of(state, activity),
        comparison=compare(state),
        sections=[_section(folder, study, champions.get(name), frames) for name, study in state.studies.items()],
        columns=[c for c in columns_of(rows) if c != "failure" and any(row.get(c) is not None for row in rows)],
        widening=widening(folder, state),
        rows=rows,
        failures=failures,
        least_trials=LEAST_TRIALS,
    )


class _Frames:
    """A sweep's test frames, where they are now."""

    def __init__(self, folder: SweepFolder, pictures: Pictures) -> None:
        from tuner.data.dataset import folder_of
        from tuner.sweep.recovery import with_own_data

        self._pictures = pictures
        self._pairs: tuple[Pair, ...] = tuple(folder.read_record().pairs)
        self._root: Path = folder_of(folder.data)
        if pictures.data:
            _, dataset = with_own_data(folder, pictures.data)
            self._pairs, self._root = dataset.pairs, dataset.folder

    def examples(self, study: Study, champion: SavedModel | None) -> "list[Example] | str":
        number = champion and (champion.card.rerun or champion.card.trial)
        trial = next((trial for trial in study.champions if trial.number == number), None)
        if champion is None or trial is None or trial.test is None:
            return "Test frames are shown once the study has finished with a champion."
        from tuner.inference.model import load_model
        from tuner.report.gallery import examples

        try:
            model = load_model(champion.model, plugins=self._pictures.plugins)
            return examples(model, study.name, self._pairs, self._root, trial.test.scores, self._pictures.place)
        except InputError as error:
            self._pictures.on_note(str(error))
            return str(error)


def _section(folder: SweepFolder, study: Study, champion: SavedModel | None, frames: _Frames | None) -> Section:
    search = {key: folder.space.search[key] for key in study.problem.dimensions}
    return Section(
        name=study.name,
        champion=champion,
        settings=_settings(folder, study, champion) if champion else {},
        examples=frames.examples(study, champion) if frames else [],
        curves=curves.learning_curves(study),
        cost=curves.score_against_cost(study),
        influences=influences(study, search, finals.best_trial(study)),
    )


def _settings(folder: SweepFolder, study: Study, champion: SavedModel) -> dict[str, tuple[Any, Any]]:
    reference = folder.recipe(study.name, study.problem.reference)
    ours, theirs = champion.recipe.settings(), reference.settings()
    keys = [*study.problem.dimensions, *champion.recipe.differences(reference)]
    shown = [key for key in keys if key.partition(".")[0] not in ("seed", "early_stopping")]
    return {key: (ours.get(key), theirs.get(key)) for key in shown}
