"""A comparison as tables: for reading, for a paper, and for a spreadsheet."""

from typing import Any

from tuner.comparison.scoring import Comparison
from tuner.config.measures import HEADLINES, MEASURES
from tuner.data.pair import faults_of
from tuner.report.formats import Row, Table
from tuner.sweep.verdict import CONFIDENCE
from tuner.system.errors import counted

Summary = dict[str, Any]


def paper_tables(comparison: Comparison) -> list[Table]:
    """The scores, the gains over the first entry, and the models' costs."""
    summaries = comparison.to_json()
    tables = _scores(comparison, summaries), _gains(comparison, summaries), _costs(comparison, summaries)
    return [table for table in tables if table.rows]


def _header(comparison: Comparison) -> list[str]:
    arrows = {name: "↑" if MEASURES[name].is_similarity else "↓" for name in HEADLINES}
    return ["Method", *(f"{s} {MEASURES[n].label} {arrows[n]}" for s in comparison.subsets for n in HEADLINES)]


def _scores(comparison: Comparison, summaries: dict[str, dict[str, Summary]]) -> Table:
    def text(summary: Summary | None, measure: str) -> str | None:
        if summary is None:
            return None
        spread = f" ± {MEASURES[measure].text(summary['sd'][measure])}" if "sd" in summary else ""
        return MEASURES[measure].text(summary[measure]) + spread

    rows = [
        [name, *(text(own.get(subset), measure) for subset in comparison.subsets for measure in HEADLINES)]
        for name, own in summaries.items()
    ]
    counts = ", ".join(f"{len(comparison.dataset.select(s, 'test'))} {s}" for s in comparison.subsets)
    notes = [f"Means over whole test frames in 8-bit RGB ({counts})."]
    for name, own in summaries.items():
        if (seeds := max(summary["seeds"] for summary in own.values())) > 1:
            notes.append(f"{name}: mean ± standard deviation over {counted(seeds, 'seed')}.")
        if fitted := [f"{summary['fitted']} ({subset})" for subset, summary in own.items() if "fitted" in summary]:
            notes.append(f"{name} was fitted on the training split: {'; '.join(fitted)}.")
    return Table(_header(comparison), rows, " ".join(notes))


def _gains(comparison: Comparison, summaries: dict[str, dict[str, Summary]]) -> Table:
    def text(summary: Summary, measure: str) -> str | None:
        if not (gain := summary.get("gain", {}).get(measure)):
            return None
        mean, low, high = (f"{value:+z.{MEASURES[measure].digits}f}" for value in gain.values())
        return f"{mean} [{low}, {high}]"

    rows = [
        [name, *(text(own.get(subset, {}), measure) for subset in comparison.subsets for measure in HEADLINES)]
        for name, own in summaries.items()
    ]
    caption = (
        f"Difference from {comparison.first}, with its paired {CONFIDENCE:.0%} interval over groups of test frames "
        "and, where an entry has several, over seeds. With one seed it leaves out the luck of training. "
        "Each interval holds alone, with no correction for their number."
    )
    return Table(_header(comparison), [row for row in rows if any(row[1:])], caption)


def _costs(comparison: Comparison, summaries: dict[str, dict[str, Summary]]) -> Table:
    rows, size = list[list[object]](), ""
    for name, own in summaries.items():
        networks = _distinct_networks(own)
        for subset, cost in networks:
            label = name if len(networks) == 1 else f"{name} ({subset})"
            size = f"{cost['width']} × {cost['height']}"
            rows.append(
                [label, f"{cost['parameters']:,}", f"{cost['flops'] / 1e9:.3g}", f"{cost['frames_per_second']:.1f}"]
            )
    caption = (
        f"For frames of {size}. FLOPs are those of convolutions and matrix products, with a multiply-add as two. "
        f"Speed is on {comparison.device}."
    )
    return Table(["Model", "Parameters", "GFLOPs", "Frames/s"], rows, caption)


def _distinct_networks(by_subset: dict[str, Summary]) -> list[tuple[str, Summary]]:
    """Each size of network that an entry has, with the first subset that uses it."""
    found: dict[tuple[int, int], tuple[str, Summary]] = {}
    for subset, summary in by_subset.items():
        if "flops" in summary:
            found.setdefault((summary["parameters"], summary["flops"]), (subset, summary))
    return list(found.values())


def summary_rows(comparison: Comparison) -> list[Row]:
    """A row of plain numbers for each entry and subset."""
    rows = []
    for name, own in comparison.to_json().items():
        for subset, summary in own.items():
            spreads = {f"{measure}_sd": value for measure, value in summary.pop("sd", {}).items()}
            gains = {
                f"{measure}_gain{'' if end == 'mean' else f'_{end}'}": value
                for measure, gain in summary.pop("gain", {}).items()
                for end, value in gain.items()
            }
            rows.append({"method": name, "subset": subset, **summary, **spreads, **gains})
    return rows


def image_rows(comparison: Comparison) -> list[Row]:
    """A row for each entry, subset, seed and test frame. `run` counts an entry's seeds from 0."""
    rows = []
    for name, cells in comparison.rows.items():
        for subset, cell in cells.items():
            for fault in faults_of(subset):
                rows += [
                    {"method": name, "subset": subset, "fault": fault, "run": run, "image": pair.input}
                    | {measure: float(cell.scores[measure][fault][run, index]) for measure in HEADLINES}
                    for run in range(len(cell.methods))
                    for index, pair in enumerate(comparison.dataset.select(fault, "test"))
                ]
    return rows
