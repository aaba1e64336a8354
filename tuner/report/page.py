"""The report: one HTML file that needs no network."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

import jinja2

from tuner.config.duration import format_duration
from tuner.config.plugins import Plugins
from tuner.config.yaml_text import dump_yaml
from tuner.model.folder import SavedModel
from tuner.report import curves, tables
from tuner.report.charts import Chart
from tuner.report.comparison import compare
from tuner.report.influence import ENOUGH_TRIALS, Influence, influences
from tuner.search import finals
from tuner.search.state import Study, SweepState
from tuner.sweep.champions import read_champions
from tuner.sweep.edges import widening
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import read_state
from tuner.sweep.status import champion_problems, current_activity, status_of
from tuner.system.errors import InputError, listing

if TYPE_CHECKING:
    from tuner.report.gallery import Example, Placer


@dataclass(frozen=True)
class Section:
    """All that the page shows of one study."""

    name: str
    champion: SavedModel | None
    examples: "list[Example] | str"
    """Or why there are none."""
    curves: Chart | None
    cost: Chart | None
    influences: list[Influence]


def report_page(
    folder: SweepFolder, place: "Placer | None", plugins: Plugins, *, embeds: bool, ended: SweepState | None = None
) -> str:
    """The page. Without `place` it has no frames and no file names.

    `ended` is the state of a sweep whose driver is just leaving, and so must not be shown as running.
    """
    activity = None if ended else current_activity(folder)
    state = ended or read_state(folder)
    if activity is None and not ended and (problems := champion_problems(folder, state)):
        raise InputError(next(iter(problems.values())))
    champions = read_champions(folder)
    if place:
        folder.read_record()
    rows = tables.trial_rows(folder, state, activity, None, finals=True)
    failures = defaultdict(list)
    for row in rows:
        if row["failure"]:
            failures[row["failure"]].append(f"{row['subset']} {row['trial']}")

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tuner.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(duration=format_duration, listing=listing, yaml=dump_yaml)
    return templates.get_template("report.html").render(
        folder=folder,
        manifest=folder.manifest,
        status=status_of(state, activity),
        comparison=compare(state),
        sections=[
            _section(folder, study, champions.get(name), place, plugins) for name, study in state.studies.items()
        ],
        columns=[c for c in tables.columns_of(rows) if c != "failure" and any(r.get(c) is not None for r in rows)],
        widening=widening(folder, state),
        rows=rows,
        failures=failures,
        images=place is not None,
        embeds=embeds,
        enough_trials=ENOUGH_TRIALS,
        now=f"{datetime.now():%Y-%m-%d %H:%M}",
    )


def _section(
    folder: SweepFolder, study: Study, champion: SavedModel | None, place: "Placer | None", plugins: Plugins
) -> Section:
    best = finals.best_trial(study)
    search = {key: folder.space.search[key] for key in study.problem.dimensions}
    return Section(
        name=study.name,
        champion=champion,
        examples=_examples(folder, study, champion, place, plugins) if place else [],
        curves=curves.learning_curves(study),
        cost=curves.score_against_cost(study),
        influences=influences(study, search, best),
    )


def _examples(
    folder: SweepFolder, study: Study, champion: SavedModel | None, place: "Placer", plugins: Plugins
) -> "list[Example] | str":
    number = champion and (champion.card.rerun or champion.card.trial)
    trial = next((trial for trial in study.champions if trial.number == number), None)
    if trial is None or trial.test is None:
        return "Test frames are shown once the study has finished with a champion."
    from tuner.report.gallery import examples

    try:
        return examples(folder, study.name, trial.test.scores, place, plugins)
    except InputError as error:
        return str(error)
