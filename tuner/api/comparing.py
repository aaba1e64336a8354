"""Comparing methods on one data set."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.api.notes import OnNote, log_note
from tuner.config.plugins import PluginName, Plugins
from tuner.config.schema import parse_subsets
from tuner.report import formats
from tuner.sweep.outputs import format_of, require_replaceable, write_output
from tuner.system.errors import InputError

if TYPE_CHECKING:
    from tuner.comparison.scoring import Comparison

_TABLE_KINDS, _ROW_KINDS, _FIGURE_KINDS = (
    ("md", "tex", "csv", "json"),
    ("csv", "json", "parquet"),
    ("png", "tif", "tiff"),
)

Entries = Mapping[str, str | Path] | Iterable[str | Path]


@dataclass(frozen=True)
class CompareRequest:
    """A comparison, and the files to write it to."""

    entries: Entries
    data: Path
    subsets: str | Iterable[str] | None
    plugins: Plugins
    output: Path | None = None
    per_image: Path | None = None
    figure: Path | None = None

    def run(self, on_note: OnNote = log_note) -> tuple[dict[str, Any], list[formats.Table]]:
        """Write the files, and return the scores both as plain values and as tables."""
        subsets = parse_subsets(self.subsets)
        self._check_files()
        from tuner.comparison.entries import open_entry, parse_entry
        from tuner.comparison.scoring import compare_entries
        from tuner.comparison.tables import paper_tables

        given = [self.entries] if isinstance(self.entries, str | Path) else self.entries
        named = given.items() if isinstance(given, Mapping) else [parse_entry(str(entry)) for entry in given]
        if not (entries := [open_entry(name, str(source), on_note) for name, source in named]):
            raise InputError("Give at least one entry to compare.")
        comparison = compare_entries(entries, self.data, subsets, self.plugins, on_note)
        self._write(comparison)
        return comparison.to_json(), paper_tables(comparison)

    def _check_files(self) -> None:
        wanted = (self.output, _TABLE_KINDS), (self.per_image, _ROW_KINDS), (self.figure, _FIGURE_KINDS)
        for path, kinds in wanted:
            if path:
                format_of(path, kinds)
                require_replaceable(path)
        if len(paths := [path.resolve() for path, _ in wanted if path]) > len(set(paths)):
            raise InputError("-o and --per-image name the same file.")

    def _write(self, comparison: "Comparison") -> None:
        from tuner.comparison.figure import side_by_side
        from tuner.comparison.tables import image_rows, paper_tables, summary_rows

        if self.output:
            kind = format_of(self.output, _TABLE_KINDS)
            if kind in formats.TYPESETTERS:
                write_output(self.output, "\n".join(map(formats.TYPESETTERS[kind], paper_tables(comparison))))
            elif kind == "json":
                write_output(self.output, json.dumps(comparison.to_json()) + "\n")
            else:
                write_output(self.output, formats.serialised(summary_rows(comparison), kind))
        if self.per_image:
            kind = format_of(self.per_image, _ROW_KINDS)
            write_output(self.per_image, formats.serialised(image_rows(comparison), kind))
        if self.figure:
            write_output(self.figure, side_by_side(comparison, format_of(self.figure, _FIGURE_KINDS)))


def compare(
    entries: Entries,
    data: str | Path,
    *,
    subsets: str | Iterable[str] | None = None,
    plugins: Iterable[PluginName] = (),
    output: str | Path | None = None,
    per_image: str | Path | None = None,
    figure: str | Path | None = None,
) -> dict[str, Any]:
    """Score models, sweeps, folders of outputs, `gamma` and `clahe` by one protocol, as `compare --json` does."""
    files = (Path(path) if path else None for path in (output, per_image, figure))
    scores, _ = CompareRequest(entries, Path(data), subsets, Plugins.given(plugins), *files).run()
    return scores
