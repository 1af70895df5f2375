"""A table of text, and its forms. Whatever a cell holds stays text in each of them."""

import csv
import html
import io
import re
from collections.abc import Callable, Iterable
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
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi"
_GREEK += " pi rho sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Pi Sigma Phi Omega"
_SYMBOLS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΠΣΦΩ", _GREEK.split(), strict=True))
_SYMBOLS |= {"±": "pm", "≤": "leq", "≥": "geq", "≈": "approx", "→": "to", "†": "dagger"}
_LATEX |= {char: f"$\\{name}$" for char, name in _SYMBOLS.items()}
# What pdfLaTeX cannot set without further packages, such as Chinese or an ogonek.
_BEYOND_PDFLATEX = re.compile("[^ -~°×–—‘’“”…À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿĆćČ-ďĚěĞğİıŁ-ńŇňŐ-œŘ-śŞ-šŤťŮ-űŹ-ž]")


def _markdown(text: str) -> str:
    # An underscore between two letters or digits is already plain.
    return re.sub(
        r"[\\`*\[\]|$~#!]|(?<![^\W_])_|_(?![^\W_])",
        r"\\\g<0>",
        html.escape(printable(text), quote=False),
    )


def _latex(text: str) -> str:
    escaped = printable(text).translate(str.maketrans(_LATEX))  # type: ignore[arg-type]
    escaped = _BEYOND_PDFLATEX.sub(_by_engine, escaped)
    return re.sub(r"-(?=-)", "-{}", re.sub(r"(?<!\S)-(?=\d)", "$-$", escaped))


def _by_engine(char: re.Match[str]) -> str:
    """The character under XeLaTeX and LuaLaTeX, and its code under pdfLaTeX, which would stop."""
    return rf"\ifdefined\Umathcode {char[0]}\else{{}}(U+{ord(char[0]):04X})\fi{{}}"


def as_html(text: object) -> str:
    return html.escape(printable(str(text)))


class Table(NamedTuple):
    """A title, and cells that are already formatted.

    Attributes:
        bold: The row and column of each cell that stands out.
        words: The columns that are aligned left, as the first is.
        note: Goes below the table, or into its caption.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    bold: frozenset[tuple[int, int]] = frozenset()
    words: frozenset[int] = frozenset()
    note: str = ""

    def _cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """The header and the rows in one form. `bold` has a `%s` for the cell."""
        cells = [list(map(escape, row)) for row in (self.header, *self.rows)]
        for row, column in self.bold:
            cells[row + 1][column] = bold % cells[row + 1][column]
        return cells

    @property
    def _is_left(self) -> list[bool]:
        return [column == 0 or column in self.words for column in range(len(self.header))]

    def markdown(self) -> str:
        columns = []
        for is_left, *cells in zip(self._is_left, *self._cells(_markdown, "**%s**"), strict=True):
            width = max(3, *map(len, cells))
            cells.insert(1, "-" * width if is_left else "-" * (width - 1) + ":")
            columns.append([cell.ljust(width) if is_left else cell.rjust(width) for cell in cells])
        lines = [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
        note = ["", _markdown(self.note)] if self.note else []
        return "\n".join([_markdown(self.title), "", *lines, *note])

    def latex(self) -> str:
        """Needs the booktabs package. With graphicx, a wide table shrinks to the page."""
        header, *rows = (" & ".join(row) + r" \\" for row in self._cells(_latex, r"\textbf{%s}"))
        caption = f"{self.title}. {self.note}" if self.note else self.title
        alignment = "".join("l" if is_left else "r" for is_left in self._is_left)
        return "\n".join(
            [
                r"\begin{table*}",
                r"\centering",
                rf"\caption{{{_latex(caption)}}}",
                r"\ifdefined\resizebox\else\def\resizebox#1#2#3{#3}\fi",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{alignment}}}",
                *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
                r"\end{tabular}}",
                r"\end{table*}",
            ]
        )

    def html(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            styles = (' class="words"' if is_left else "" for is_left in self._is_left)
            pairs = zip(styles, cells, strict=True)
            return f"<tr>{''.join(f'<{tag}{style}>{cell}</{tag}>' for style, cell in pairs)}</tr>"

        def with_small_deviation(text: str) -> str:
            return re.sub(r"^([-\d.]+) (± [\d.]+)$", r"\1 <small>\2</small>", as_html(text))

        header, *rows = self._cells(with_small_deviation, "<strong>%s</strong>")
        body = line("th", header) + "".join(line("td", cells) for cells in rows)
        note = f'<p class="note">{as_html(self.note)}</p>' if self.note else ""
        return f"<table><caption>{as_html(self.title)}</caption>{body}</table>{note}"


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
