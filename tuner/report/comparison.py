"""Test scores in the shape of the paper's Table 2: a row for each recipe and kind of study, a column for each fault."""

import statistics
from dataclasses import dataclass, field

from tuner.search import finals
from tuner.search.state import Study, SweepState, Trial


@dataclass
class Row:
    """One recipe's scores, for one kind of study."""

    label: str
    scores: dict[str, tuple[float, float, int]] = field(default_factory=dict)
    """For each fault: PSNR, SSIM, and the number of trainings that they are the mean of."""

    def text(self, fault: str) -> str:
        """The cell for one fault."""
        if fault not in self.scores:
            return "-"
        psnr, ssim, seeds = self.scores[fault]
        return f"{psnr:.3f} / {ssim:.4f}" + (f" (mean of {seeds} seeds)" if seeds > 1 else "")


@dataclass(frozen=True)
class Comparison:
    """A table with a column for each fault."""

    faults: list[str]
    rows: list[Row]


def compare(state: SweepState) -> Comparison:
    """The table for the studies that have finished."""
    uncorrected, rows = Row("uncorrected input"), dict[tuple[str, str], Row]()
    for study in state.studies.values():
        if not finals.is_finished(state, study) or (champion := finals.champion(state, study)) is None:
            continue
        uncorrected.scores |= _means([champion], "input.")
        kind = "combined" if study.name == "combined" else "separate"
        for name, runs in _entries(study).items():
            rows.setdefault((name, kind), Row(f"{name}, {kind}")).scores.update(_means(runs, ""))
    order = list(dict.fromkeys(name for name, _ in rows))
    return Comparison(
        list(uncorrected.scores), [uncorrected, *(rows[k] for k in sorted(rows, key=lambda k: order.index(k[0])))]
    )


def _entries(study: Study) -> dict[str, list[Trial]]:
    if study.problem.fixed:
        by_name = {trial.birth.name: trial for trial in study.having("fixed")}
        return {name: _scored_runs(study, by_name[name]) for name in study.problem.fixed if name in by_name}
    named = {"reference": study.reference, "champion": finals.winner(study)}
    return {name: _scored_runs(study, trial) for name, trial in named.items() if trial}


def _scored_runs(study: Study, trial: Trial) -> list[Trial]:
    """Only the champion's and the reference's fresh seeds are scored."""
    runs = finals.runs_of(study, trial)
    return runs if all(run.test for run in runs) else [trial]


def _means(runs: list[Trial], prefix: str) -> dict[str, tuple[float, float, int]]:
    tests = [run.test.scores for run in runs if run.test]

    def mean(fault: str, measure: str) -> float:
        return statistics.fmean(value for test in tests for value in test[fault].get(prefix + measure, ()))

    return {
        fault: (mean(fault, "psnr"), mean(fault, "ssim"), len(tests))
        for test in tests[:1]
        for fault in test
        if prefix + "ssim" in test[fault]
    }
