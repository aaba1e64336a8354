"""What a sweep found, and what it would cost, for people."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tuner.cli.printing import command, shown, table
from tuner.config.duration import format_duration
from tuner.errors import counted
from tuner.model.folder import SavedModel
from tuner.results.folder import SweepFolder

if TYPE_CHECKING:
    from tuner.results.comparison import Comparison
    from tuner.runtime.dry_run import Plan
    from tuner.search.state import State


def champions_text(champions: Mapping[str, SavedModel]) -> str:
    rows, remarks = [], []
    for subset, champion in champions.items():
        card = champion.card
        start = [subset, f"{card.trial}{' (provisional)' * card.provisional}", f"{card.validation_ssim:.4f}"]
        for fault, scores in (champion.scores or {}).items():
            digits = {"psnr": 2, "ssim": 4, "delta_e": 2}
            changes = [f"{scores['input'][name]:.{n}f} → {scores[name]:.{n}f}" for name, n in digits.items()]
            rows.append([*start, fault, *changes, shown(champion.model)])
        if not champion.scores:
            rows.append([*start, "not scored yet", "-", "-", "-", shown(champion.model)])
        verdict = [card.verdict["text"], card.verdict["discriminator"]] if card.verdict else []
        remarks += [f"{subset}: {remark}" for remark in (*verdict, *card.notes) if remark]
    header = ["champion", "trial", "validation SSIM", "test set", "PSNR", "SSIM", "CIEDE2000", "model"]
    return "\n\n".join(filter(None, [table(header, rows), "\n".join(remarks)]))


def comparison_text(comparison: "Comparison") -> str:
    rows = [[row.label, *(row.text(fault) for fault in comparison.faults)] for row in comparison.rows]
    return table(["test PSNR / SSIM", *comparison.faults], rows)


def closing_text(folder: SweepFolder, state: "State", champions: Mapping[str, SavedModel]) -> str:
    from tuner.results.comparison import compare
    from tuner.results.status import budget_to_search, search_notes
    from tuner.search.policy import has_tried_every_point

    spent, enough = format_duration(state.seconds), budget_to_search(state)
    is_unfinished = len(champions) < len(state.studies) or any(c.card.provisional for c in champions.values())
    steps = [f"open {shown(folder.report)}"]
    if state.out_of_budget and is_unfinished:
        opening = f"The budget of {format_duration(state.limits.seconds or 0)} ran out before every study had finished."
        steps.append(command("resume", folder.path, "--budget", enough or format_duration(2 * state.seconds)))
    elif enough:
        opening = f"Stopped after {spent} of worker time."
        steps.append(command("resume", folder.path, "--budget", enough))
    else:
        opening = f"Finished after {spent} of worker time."
        for subset, champion in list(champions.items())[-1:]:
            steps.append(command("enhance", champion.model, "FRAMES", "CORRECTED"))
            steps.append(command("export", folder.path, "--subset", subset, "-o", f"{subset}.yaml"))
        if folder.space.search and not all(map(has_tried_every_point, state.studies.values())):
            more = ["--trials", 2 * state.limits.trials] if state.limits.trials else []
            more += ["--budget", format_duration(2 * state.limits.seconds)] if state.limits.seconds else []
            steps.append(command("resume", folder.path, *more))
    parts = [" ".join([opening, *search_notes(state)])]
    if any(study.fixed for study in folder.space.studies.values()):
        parts.append(comparison_text(compare(state)))
    parts += [champions_text(champions)] if champions else []
    return "\n\n".join([*parts, "\n  ".join(["Next:", *steps])])


def plan_text(folder: SweepFolder, plan: "Plan") -> str:
    searched = [
        [
            key,
            ", ".join(map(str, d.choices))
            or f"{d.low:g} to {d.high:g}" + ", log" * d.log + (f", step {d.step:g}" if d.step else ""),
        ]
        for key, d in folder.space.search.items()
    ]
    rows = [
        [
            name,
            " ".join(map(str, study.rungs)) or None,
            ", ".join(
                counted(count, "fixed recipe" if role == "fixed" else role) for role, count in study.roles.items()
            ),
            study.epochs,
            format_duration(study.seconds),
            format_duration(study.finals_seconds),
        ]
        for name, study in plan.studies.items()
    ]
    total = format_duration(sum(study.seconds for study in plan.studies.values()))
    lines = [
        f"{'More than' if plan.cut_short else 'About'} {total} of worker time, or {format_duration(plan.wall_seconds)} "
        f"with {counted(plan.workers, 'worker')}, timed on this machine's {plan.device}.",
        "Early stopping makes it shorter. Nothing was started.",
    ]
    if not plan.cut_short:
        lines += plan.notes
        for name, study in plan.studies.items():
            if not study.finishes or (folder.space.search and not study.roles.keys() & {"proposal", "fork"}):
                lines.append(
                    f"The limits are too tight for the {name} study to {'search' if study.finishes else 'finish'}."
                )
    header = ["study", "rungs", "trainings", "epochs", "worker time", "of which finals"]
    return "\n\n".join(
        [*([table(["setting", "values"], searched)] if searched else []), table(header, rows), "\n".join(lines)]
    )
