"""What a sweep found, and what it would cost, as text for a terminal."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tuner.cli.printing import table
from tuner.config.duration import format_duration
from tuner.config.measures import HEADLINES, MEASURES, score_text
from tuner.system.errors import counted
from tuner.system.shell import shown

if TYPE_CHECKING:
    from tuner.model.folder import SavedModel
    from tuner.report.summary import Summary
    from tuner.sweep.dry_run import Forecast, StudyForecast


def champions_text(champions: Mapping[str, "SavedModel"]) -> str:
    """A table of the champions' test scores, and the verdict on each."""
    rows, remarks = [], []
    for subset, champion in champions.items():
        card = champion.card
        trial = f"{card.trial} (provisional)" if card.provisional else card.trial
        start = [subset, trial, card.validation_text()]
        for fault, scores in (champion.scores or {}).items():
            changes = [f"{score_text(scores['input'], name)} → {score_text(scores, name)}" for name in HEADLINES]
            rows.append([*start, fault, *changes, shown(champion.model)])
        if not champion.scores:
            rows.append([*start, "not scored yet", *(None for _ in HEADLINES), shown(champion.model)])
        verdict = [card.verdict.get(key) for key in ("text", "over_seeds", "discriminator")] if card.verdict else []
        remarks += [f"{subset}: {remark}" for remark in (*verdict, *card.notes) if remark]
    header = ["champion", "trial", "validation", "test set", *(MEASURES[n].label for n in HEADLINES), "model"]
    title = "The delivered models' own scores. An arrow leads from the uncorrected input's."
    return "\n\n".join(filter(None, [f"{title}\n{table(header, rows)}", "\n".join(remarks)]))


def closing_text(summary: "Summary") -> str:
    """What a sweep prints when it ends."""
    parts = [summary.ending]
    if comparison := summary.comparison:
        rows = [[row.label, *map(row.text, comparison.faults)] for row in comparison.rows]
        parts.append(table(["test PSNR / SSIM", *comparison.faults], rows))
    if summary.champions:
        parts.append(champions_text(summary.champions))
    return "\n\n".join([*parts, "\n  ".join(["Next:", *summary.next_steps])])


def forecast_text(forecast: "Forecast") -> str:
    """What `--dry-run` prints."""
    parts = []
    if forecast.search:
        parts.append(table(["setting", "values"], [[key, str(values)] for key, values in forecast.search.items()]))
    header = ["study", "compared at epochs", "trainings", "epochs", "worker time", "of which finals"]
    parts.append(table(header, [[name, *_forecast_cells(study)] for name, study in forecast.studies.items()]))
    total = format_duration(sum(study.seconds for study in forecast.studies.values()))
    cost = (
        f"{'More than' if forecast.cut_short else 'About'} {total} of worker time, or "
        f"{format_duration(forecast.wall_seconds)} with {counted(forecast.workers, 'worker')}, "
        f"timed on this machine's {forecast.device}."
    )
    parts.append("\n".join([cost, "Early stopping makes it shorter. Nothing was started.", *forecast.notes]))
    return "\n\n".join(parts)


def _forecast_cells(study: "StudyForecast") -> list[object]:
    roles = (counted(count, "fixed recipe" if role == "fixed" else role) for role, count in study.roles.items())
    times = map(format_duration, (study.seconds, study.finals_seconds))
    return [" ".join(map(str, study.rungs)) or None, ", ".join(roles), study.epochs, *times]
