"""Rows and tables as files. Users' text stays text in each format."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tuner.system.shell import cell_text

Row = dict[str, Any]


def _greek_name(letter: str) -> str:
    name = unicodedata.name(letter).rpartition(" ")[2].lower().replace("lamda", "lambda")
    return name.title() if letter.isupper() else name


_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{sign: f"$\\{name}$" for sign, name in zip("±×↑↓", ("pm", "times", "uparrow", "downarrow"))},
    **{letter: f"$\\{_greek_name(letter)}$" for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
}


@dataclass(frozen=True)
class Table:
    """A table for people."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Table":
        """Without the columns that are empty throughout. Scores keep five decimals."""
        columns = [column for column in columns_of(rows) if any(row.get(column) is not None for row in rows)]

        def value(row: Row, column: str) -> object:
            return f"{row[column]:.5f}" if row.get(column) and column.startswith("validation_") else row.get(column)

        return cls(columns, [[value(row, column) for column in columns] for row in rows])

    def lines(self) -> list[list[str]]:
        """The header and the rows, each cell on one line."""
        return [[cell_text(value) for value in row] for row in (self.header, *self.rows)]


def columns_of(rows: Sequence[Row]) -> list[str]:
    """Every key of the rows, in the order of first appearance."""
    return list(dict.fromkeys(key for row in rows for key in row))


def serialised(rows: Sequence[Row], kind: str) -> bytes:
    """The rows as `json`, `csv`, `parquet`, `md` or `tex`."""
    columns = columns_of(rows)
    if kind in TYPESETTERS:
        return TYPESETTERS[kind](Table.of(rows)).encode(errors="surrogateescape")
    if kind == "json":
        return (json.dumps(rows) + "\n").encode()
    if kind == "csv":
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerows([columns, *([_inert(row.get(column)) for column in columns] for row in rows)])
        return text.getvalue().encode(errors="surrogateescape")
    import pyarrow
    import pyarrow.parquet

    file = io.BytesIO()
    table = pyarrow.table({column: _of_one_type([row.get(column) for row in rows]) for column in columns})
    pyarrow.parquet.write_table(table, file)
    return file.getvalue()


def markdown(table: Table) -> str:
    """A pipe table, with its caption below."""
    header, *rows = ([_plain_markdown(cell) for cell in line] for line in table.lines())
    lines = [f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *rows)]
    return "".join(lines) + (f"\n{_plain_markdown(table.caption)}\n" if table.caption else "")


def latex(table: Table) -> str:
    """A float that needs the booktabs and adjustbox packages."""
    header, *rows = (" & ".join(map(_plain_latex, line)) + r" \\" for line in table.lines())
    lines = [
        r"% It needs \usepackage{booktabs,adjustbox}.",
        r"\begin{table*}\centering",
        *([f"\\caption{{{_plain_latex(table.caption)}}}"] if table.caption else []),
        r"\begin{adjustbox}{max width=\linewidth}",
        f"\\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        *(r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}"),
    ]
    return "\n".join(lines) + "\n"


TYPESETTERS = {"md": markdown, "tex": latex}


def _plain_markdown(text: str) -> str:
    """A bracket is markup only where it could begin a link."""
    return re.sub(r"[\\`*_|<>&$~]|\](?=[(\[:])", r"\\\g<0>", " ".join(text.split()))


def _plain_latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))


def _of_one_type(values: list[Any]) -> list[Any]:
    """A setting's choices may mix names and numbers, but a Parquet column cannot."""
    if not any(isinstance(value, str) for value in values):
        return values
    return [None if value is None else str(value).encode(errors="replace").decode() for value in values]


def _inert(value: object) -> object:
    """A spreadsheet would run a text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
