"""A study's learning curves, and its best score against its cost."""

import statistics

from tuner.config.measures import MEASURES
from tuner.report.charts import Axis, Chart
from tuner.search import finals
from tuner.search.state import Study, Trial

_MOST_CURVES = 150


def _score_axis(study: Study, scores: list[float]) -> Axis:
    """Cut off below, since the first epochs and the worst trials would squeeze the rest into a line."""
    floor = statistics.quantiles(scores, n=10)[0] if len(scores) > 20 else min(scores)
    return Axis.around(f"validation {MEASURES[study.problem.objective].label}", [floor, max(scores)])


def learning_curves(study: Study) -> Chart | None:
    """The validation score of the trials that got furthest, epoch by epoch."""
    trials = sorted((t for t in study.searched if t.history), key=lambda t: (not t.is_reference, -t.position, -t.score))
    if not (trials := trials[:_MOST_CURVES]):
        return None
    best = finals.best_trial(study) or trials[0]
    if best not in trials:
        trials.append(best)
    chart = Chart(
        Axis("epoch", 0, max(t.end for t in trials)), _score_axis(study, [e.score for t in trials for e in t.history])
    )
    for trial in sorted(trials, key=lambda trial: (trial is best, trial.is_reference)):
        style = "best" if trial is best else _style(trial)
        points = [(e.epoch, e.score) for e in trial.history if e.position >= trial.shared or trial is best]
        chart.line(style, points, f"trial {trial.number} ({trial.birth.name or trial.birth.role}): {trial.score:.4f}")
        if parting := trial.epoch_at(trial.shared):
            chart.dot("fork", (parting.epoch, parting.score), f"trial {trial.number} forks here")
        elif len(points) == 1:
            chart.dot(style, points[0], f"trial {trial.number}")
    _, phase2, discriminator = (stage.start for stage in best.timeline.stages)
    if phase2 < best.end:
        chart.rule(phase2, "phase 2")
    if best.timeline.has_adversary:
        chart.rule(discriminator, "discriminator")
    return chart


def _style(trial: Trial) -> str:
    if trial.is_reference:
        return "reference"
    return "fork" if trial.shared else "other"


def score_against_cost(study: Study) -> Chart | None:
    """The best validation score so far, against the worker time spent."""
    steps = study.gains
    if not steps:
        return None
    unit, seconds = ("hours", 3600) if study.seconds > 7200 else ("minutes", 60)
    points = [(spent / seconds, score) for spent, score in steps]
    chart = Chart(
        Axis(f"worker {unit}", 0, max(study.seconds, 1) / seconds), _score_axis(study, [score for _, score in steps])
    )
    ends = [*(x for x, _ in points[1:]), chart.x.high]
    chart.line("best", [(x, y) for (start, y), end in zip(points, ends) for x in (start, end)], "best so far")
    if (reference := study.reference).best:
        chart.line("reference", [(0, reference.score), (chart.x.high, reference.score)], "the reference's best")
    return chart
