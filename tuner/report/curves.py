"""Learning curves, and a study's best score against its cost."""

import statistics
from collections.abc import Sequence

from tuner.config.measures import MEASURES
from tuner.report.charts import Axis, Chart
from tuner.search import finals
from tuner.search.state import Study, Trial
from tuner.training.history import History

_MOST_CURVES = 150


def trial_key(study: Study, trial: Trial) -> str:
    """What a trial's row and all its marks have in common."""
    return f"{study.name}-{trial.number}"


def score_axis(label: str, scores: Sequence[float], shown: Sequence[float] = ()) -> Axis:
    """Cut off below, since the first epochs and the worst trials would squeeze the rest into a line."""
    lower, middle, _ = statistics.quantiles(scores) if len(scores) > 8 else (min(scores),) * 3
    floor = max(min(scores), min(lower, middle - 4 * (max(scores) - middle)))
    return Axis.around(label, [floor, max(scores), *shown])


def _validation(objective: str) -> str:
    return f"validation {MEASURES[objective].label}"


def learning_curves(study: Study) -> Chart | None:
    """The trials that got furthest, and the run that trained the delivered model, epoch by epoch."""
    trials = sorted((t for t in study.searched if t.history), key=lambda t: (not t.is_reference, -t.position, -t.score))
    if not (trials := trials[:_MOST_CURVES]):
        return None
    best, delivered = finals.best_trial(study) or trials[0], [t for t in study.champions[-1:] if t.history]
    styles = {trial: _style(trial) for trial in trials[::-1] if trial is not best} | {best: "best"}
    styles |= {trial: "champion" for trial in delivered if trial is not best}
    scores = [epoch.score for trial in styles for epoch in trial.history]
    y = score_axis(_validation(study.problem.objective), scores, [t.score for t in (trials[0], best, *delivered)])
    chart = Chart(Axis.around("epoch", [0, max(trial.end for trial in styles)]), y)
    for trial, style in styles.items():
        points = [(e.epoch, e.score) for e in trial.history if e.position >= trial.shared or style != "fork"]
        key, tip = trial_key(study, trial), f"trial {trial.number} ({trial.birth.name or trial.birth.role})"
        chart.line(style, points, f"{tip}: {trial.score:.4f}", key)
        if style == "fork" and (parting := trial.epoch_at(trial.shared)):
            chart.dot("fork", (parting.epoch, parting.score), f"trial {trial.number} forks here", key)
        elif len(points) == 1:
            chart.dot(style, points[0], tip, key)
    _, phase2, discriminator = (stage.start for stage in best.timeline.stages)
    _add_rules(chart, phase2 if phase2 < best.end else None, discriminator if best.timeline.has_adversary else None)
    return chart


def training_curves(histories: Sequence[History]) -> list[Chart]:
    """The validation score and the loss of each seed of one recipe."""
    recipe, epochs = histories[0].recipe, [epoch for history in histories for epoch in history.epochs]
    if not epochs:
        return []
    x = Axis.around("epoch", [0, recipe.epochs])
    scores = Chart(x, Axis.around(_validation(recipe.objective), (epoch.score for epoch in epochs)))
    losses = Chart(x, Axis.around("training loss", (epoch.loss for epoch in epochs)))
    for history in histories:
        tip, key = f"seed {history.recipe.seed}", f"seed-{history.recipe.seed}"
        scores.line("best", [(epoch.epoch, epoch.score) for epoch in history.epochs], tip, key)
        losses.line("best", [(epoch.epoch, epoch.loss) for epoch in history.epochs], tip, key)
        if best := history.best:
            scores.dot("best", (best.epoch, best.score), f"{tip}: the best epoch", key)
    for chart in (scores, losses):
        phase2 = recipe.phase1.epochs if recipe.phase2.epochs else None
        _add_rules(chart, phase2, recipe.discriminator_start if recipe.adversarial else None)
    return [scores, losses]


def _add_rules(chart: Chart, phase2: int | None, discriminator: int | None) -> None:
    for epoch, label in ((phase2, "phase 2"), (discriminator, "discriminator")):
        if epoch is not None:
            chart.rule(epoch, label)


def _style(trial: Trial) -> str:
    if trial.is_reference:
        return "reference"
    return "fork" if trial.shared else "other"


def score_against_cost(study: Study) -> Chart | None:
    """The best validation score so far, against the worker time spent."""
    if not (steps := study.gains):
        return None
    unit, seconds = ("hours", 3600) if study.seconds > 7200 else ("minutes", 60)
    points, reference = [(spent / seconds, score) for spent, score in steps], study.reference
    shown = [reference.score] if reference.complete else []
    y = score_axis(_validation(study.problem.objective), [score for _, score in steps], shown)
    chart = Chart(Axis(f"worker {unit}", 0, max(study.seconds, 1) / seconds), y)
    ends = [*(x for x, _ in points[1:]), chart.x.high]
    chart.line("best", [(x, y) for (start, y), end in zip(points, ends) for x in (start, end)], "best so far")
    for score in shown:
        chart.line(
            "reference", [(0, score), (chart.x.high, score)], "the reference's best", trial_key(study, reference)
        )
    return chart
