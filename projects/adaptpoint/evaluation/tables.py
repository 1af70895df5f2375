"""A table of text, and its forms. Whatever a cell holds stays text in each of them."""

import csv
import html
import io
import re
from collections.abc import Iterable
from typing import NamedTuple

from ..progress import printable

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
}


def _markdown(text: str) -> str:
    # An underscore between two letters or digits is already plain.
    return re.sub(
        r"[\\`*\[\]|$~#!]|(?<![^\W_])_|_(?![^\W_])",
        r"\\\g<0>",
        html.escape(printable(text), quote=False),
    )


def _latex(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))  # type: ignore[arg-type]


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        cells = [list(map(_markdown, row)) for row in (self.header, *self.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
        padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
        return "\n".join([_markdown(self.title), "", *(f"| {' | '.join(row)} |" for row in padded)])

    def latex(self) -> str:
        """Needs the booktabs package."""
        header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (self.header, *self.rows))
        return "\n".join(
            [
                *(r"\begin{table*}", r"\centering", rf"\caption{{{_latex(self.title)}}}"),
                rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
                *(
                    r"\toprule",
                    header,
                    r"\midrule",
                    *rows,
                    r"\bottomrule",
                    r"\end{tabular}",
                    r"\end{table*}",
                ),
            ]
        )

    def html(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            tagged = (f"<{tag}>{html.escape(printable(cell))}</{tag}>" for cell in cells)
            return f"<tr>{''.join(tagged)}</tr>"

        body = row("th", self.header) + "".join(row("td", cells) for cells in self.rows)
        return f"<table><caption>{html.escape(printable(self.title))}</caption>{body}</table>"


def as_csv(rows: Iterable[Iterable[object]]) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        is_formula = cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{printable(cell)}" if is_formula else printable(cell)

    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerows(
        [inert(cell) for cell in row] for row in rows
    )
    return written.getvalue()
