"""Reading pairs from a CSV manifest."""

import csv
import io
import re
from pathlib import Path

from tuner.config.schema import unknown
from tuner.data.layout import fault_named, split_named
from tuner.data.pair import FAULTS, SPLITS, Listed
from tuner.errors import InputError, counted, listing

MAX_BYTES = 200_000_000
_COLUMNS = ("input", "target", "subset", "split", "group")


def read_manifest(path: Path) -> tuple[list[Listed], list[str]]:
    """The pairs that a manifest lists, and notes on what was passed over."""
    rows, others = _rows(path)
    pairs: dict[Listed, None] = {}
    for line, row in rows:
        source, target = (row.get(column, "").replace("\\", "/") for column in ("input", "target"))
        subset, split = row.get("subset", ""), row.get("split", "")
        if not source or not target:
            raise InputError(f"{path}: line {line}: a row needs both an input and a target.")
        if subset and not fault_named(subset):
            raise InputError(f"{path}: line {line}: {unknown('subset', subset, FAULTS)}")
        if split and not split_named(split):
            raise InputError(f"{path}: line {line}: {unknown('split', split, SPLITS)}")
        pairs[Listed(source, target, fault_named(subset), split_named(split), row.get("group") or None)] = None
    if not pairs:
        raise InputError(f"{path} lists no pairs.")
    names = dict.fromkeys(name for pair in pairs for name in (pair.input, pair.target))
    if missing := [name for name in names if not (path.parent / name).is_file()]:
        raise InputError(f"{path}: cannot find {counted(len(missing), 'file')}, from its folder: {listing(missing)}")
    notes = [f"{path}: ignored a column: {unknown('column', name, _COLUMNS)}" for name in others]
    if repeats := len(rows) - len(pairs):
        notes.append(f"{path}: left out {counted(repeats, 'repeated row')}.")
    return list(pairs), notes


def _rows(path: Path) -> tuple[list[tuple[int, dict[str, str]]], list[str]]:
    """The rows below the header, with their line numbers, and the names of the columns that mean nothing here."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 200 MB for a manifest.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Pass a folder, or a manifest saved as CSV UTF-8.") from None
    header = re.search(r"(?im)^(?=.*\binput\b)(?=.*\btarget\b).*?([,;\t|]).*$", text)
    if not header:
        raise InputError(f"{path}: no header row names the columns input and target.")
    reader = csv.reader(io.StringIO(text[header.start() :]), delimiter=header[1], skipinitialspace=True)
    above = text.count("\n", 0, header.start())
    try:
        (_, names), *body = [(above + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}: line {above + reader.line_num}: {error}.") from None
    names = [name.lower() for name in names]
    for column in _COLUMNS:
        if names.count(column) > 1 or (column in ("input", "target") and column not in names):
            raise InputError(f"{path}: the header needs one column named {column}, but it is {listing(names)}.")
    rows = [(line, dict(zip(names, cells))) for line, cells in body if any(cells)]
    return rows, [name for name in names if name and name not in _COLUMNS]
