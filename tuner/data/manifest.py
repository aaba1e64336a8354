"""Reading pairs from a CSV manifest."""

import csv
import io
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tuner.data.kinds import IMAGE_SUFFIXES, MANIFEST_HEADER
from tuner.data.names import fault_named, names_a_test, split_named
from tuner.data.pair import FAULTS, SPLITS, Listed
from tuner.system.errors import InputError, counted, listing, unknown

MAX_BYTES = 200_000_000
_COLUMNS = ("input", "target", "subset", "split", "group")
_OTHER_FILES = {
    (".zip",): "a zip archive. Unpack it, and pass the folder",
    (".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar"): "an archive. Unpack it, and pass the folder",
    (".xlsx", ".xls", ".xlsm", ".ods", ".numbers"): "a spreadsheet. Save it as CSV UTF-8, and pass that",
    tuple(IMAGE_SUFFIXES): "one image. Pass a folder of pairs, or a CSV manifest",
}
_END = "\ue000"
"""A last line, which ends up inside a cell if a quote is left open."""


@dataclass(frozen=True)
class _Row:
    line: int
    input: str = ""
    target: str = ""
    subset: str = ""
    split: str = ""
    group: str = ""


def read_manifest(path: Path) -> tuple[list[Listed], list[str]]:
    """The pairs that a manifest lists, and notes on what was passed over."""
    rows, other_columns = _rows(path)
    if not rows:
        raise InputError(f"{path} lists no pairs.")
    beside_test = names_a_test({row.split for row in rows})
    pairs = dict.fromkeys(_listed(path, row, beside_test) for row in rows)
    if any(row.group for row in rows):
        _require_filled(path, "group", [row.line for row in rows if not row.group])
    if any(pair.split == "train" for pair in pairs):  # If none is named so, the empty cells are the training part.
        _require_filled(path, "split", [row.line for row in rows if not row.split])
    names = dict.fromkeys(name for pair in pairs for name in (pair.input, pair.target))
    if missing := [name for name in names if not (path.parent / name).is_file()]:
        raise InputError(f"{path}: cannot find {counted(len(missing), 'file')}, from its folder: {listing(missing)}")
    notes = [f"{path}: ignored a column: {unknown('column', name, _COLUMNS)}" for name in other_columns]
    if repeats := len(rows) - len(pairs):
        notes.append(f"{path}: left out {counted(repeats, 'repeated row')}.")
    return list(pairs), notes


def _listed(path: Path, row: _Row, beside_test: bool) -> Listed:
    fault, split = fault_named(row.subset), split_named(row.split, beside_test=beside_test)
    if not row.input or not row.target:
        raise InputError(f"{path}: line {row.line}: a row needs both an input and a target.")
    if row.subset and not fault:
        raise InputError(f"{path}: line {row.line}: {unknown('subset', row.subset, FAULTS)}")
    if row.split and not split:
        raise InputError(f"{path}: line {row.line}: {unknown('split', row.split, SPLITS)}")
    letters = unicodedata.normalize("NFKC", row.group).casefold()
    group = "".join(letter for letter in letters if letter.isprintable() and not letter.isspace())
    return Listed(row.input.replace("\\", "/"), row.target.replace("\\", "/"), fault, split, group or None)


def _require_filled(path: Path, column: str, empty_lines: list[int]) -> None:
    if empty_lines:
        raise InputError(
            f"{path}: some rows have a {column} and some have none: line {listing(empty_lines)}. "
            f"Give every row its {column}. A spreadsheet saves a merged cell in its first row only."
        )


def _text(path: Path) -> str:
    for suffixes, kind in _OTHER_FILES.items():
        if path.suffix.lower() in suffixes:
            raise InputError(f"{path} is {kind}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 200 MB for a manifest.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Pass a folder, or a manifest saved as CSV UTF-8.") from None


def _rows(path: Path) -> tuple[list[_Row], list[str]]:
    """The rows below the header, and the names of the columns that mean nothing here."""
    text = _text(path)
    header = MANIFEST_HEADER.search(text)
    if not header:
        raise InputError(f"{path}: no header row names the columns input and target.")
    (_, titles), *body = _records(path, text[header.start() :], header[1], text.count("\n", 0, header.start()))
    names = [title.lower() for title in titles]
    for column in _COLUMNS:
        if names.count(column) > 1 or (column in ("input", "target") and column not in names):
            raise InputError(f"{path}: the header needs one column named {column}, but it is {listing(names)}.")
    rows = []
    for line, cells in body:
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}: line {line}: it has more cells than the header. Put quotes round a cell with {header[1]!r}."
            )
        if any(cells):
            rows.append(_Row(line, **{name: cell for name, cell in zip(names, cells) if name in _COLUMNS}))
    return rows, [name for name in names if name and name not in _COLUMNS]


def _records(path: Path, text: str, delimiter: str, lines_above: int) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line, and its cells."""
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=delimiter, skipinitialspace=True)
    line = lines_above + 1
    try:
        for cells in reader:
            if cells == [_END]:
                return
            if any(_swallows_rows(cell, delimiter) for cell in cells if "\n" in cell):
                break
            yield line, [cell.strip() for cell in cells]
            line = lines_above + reader.line_num + 1
    except csv.Error as error:
        if "field limit" not in str(error):
            raise InputError(f"{path}: line {line}: {error}.") from None
    raise InputError(f'{path}: line {line}: a quote (") opens here and is not closed, which hides the rows below it.')


def _swallows_rows(cell: str, delimiter: str) -> bool:
    """A comment may run over several lines, but not over the end of the file or over another pair's names."""
    later_lines = cell.lower().splitlines()[1:]
    return _END in cell or any(f"{suffix}{delimiter}" in line for line in later_lines for suffix in IMAGE_SUFFIXES)
