"""Which settings mattered, each with a chart of its trials."""

from dataclasses import dataclass

from tuner.config.measures import MEASURES
from tuner.config.space import Dimension
from tuner.report.charts import Axis, Chart
from tuner.report.curves import score_axis, trial_key
from tuner.search.effects import Effect, effects
from tuner.search.standing import late_gains
from tuner.search.state import Study, Trial

_MOST_DOTS = 200


@dataclass(frozen=True)
class Influence:
    """How much one setting mattered."""

    setting: str
    effect: Effect | None
    """None if too few trials tried it."""
    chart: Chart | None


@dataclass(frozen=True)
class Group:
    """The settings that begin to act at the same time, strongest first."""

    title: str
    trials: int
    influences: list[Influence]

    @property
    def clear(self) -> list[str]:
        """The settings whose effect is more than chance."""
        return [each.setting for each in self.influences if each.effect and each.effect.is_clear]


def influences(study: Study, search: dict[str, Dimension], best: Trial | None) -> list[Group]:
    """Early settings are drawn at the first rung, which every trial reaches, and late ones by what phase 2 added."""
    problem, found, groups = study.problem, effects(study), []
    if not problem.dimensions or not study.trials:
        return []
    first, parting = problem.rungs[0], study.reference.timeline.stages[1].start
    early = {t: t.at_rung[first] for t in study.having("reference", "proposal", "by hand") if first in t.at_rung}
    late = {trial: gains[min(gains)] for trial, gains in late_gains(study, parting).items() if gains}
    measure = MEASURES[problem.objective].label
    for is_late, values, label, title in (
        (False, early, f"{measure} by epoch {first}", "From the start"),
        (True, late, f"{measure} gained in phase 2", "From phase 2"),
    ):
        own = [
            Influence(key, found.get(key), _scatter(study, key, search[key], values, label, best))
            for key in search
            if (key in problem.late) == is_late
        ]
        if own:
            groups.append(Group(title, len(values), sorted(own, key=_strength, reverse=True)))
    return groups


def _strength(influence: Influence) -> tuple[bool, float]:
    return (influence.effect.is_clear, influence.effect.share) if influence.effect else (False, 0)


def _scatter(
    study: Study, key: str, dimension: Dimension, values: dict[Trial, float], label: str, best: Trial | None
) -> Chart | None:
    if not dimension.choices:
        values = {trial: value for trial, value in values.items() if trial.params[key] is not None}
    if len(values) < 2:
        return None
    marked = [trial for trial in (study.reference, best) if trial and trial in values]
    thinned = list(values)[:: 1 + len(values) // _MOST_DOTS]
    trials = [trial for trial in thinned if trial not in marked] + marked  # The marked ones are drawn on top.
    settings = [trial.params[key] for trial in trials]
    if dimension.choices:
        choices = list(dict.fromkeys([*dimension.choices, *settings]))
        choices = sorted(choices) if all(type(choice) in (int, float) for choice in choices) else choices
        x, places = Axis.of_choices(key, list(map(str, choices))), list(map(choices.index, settings))
    else:
        is_whole = type(settings[-1]) is int
        ends = [int(end) if is_whole else end for end in dimension.landmarks]
        x, places = Axis.around(key, [*ends, *settings], log=dimension.log and min(settings) > 0), settings
    chart = Chart(x, score_axis(label, list(values.values()), [values[trial] for trial in marked]), 300, 190)
    for trial, place in zip(trials, places):
        style = "best" if trial is best else "reference" if trial.is_reference else "other"
        chart.dot(style, (place, values[trial]), f"trial {trial.number}", trial_key(study, trial))
    return chart
