"""Tables of numbers as text, one point to a row."""

import csv
import math
import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from ..errors import InputError, require
from .files import PathLike, read_text

Array = np.ndarray[Any, Any]

TEXT_KINDS = (".xyz", ".txt", ".pts", ".csv", ".tsv")
_SEPARATORS = ";|\t,"  # in the order of precedence; without any, spaces separate
_LONGEST_PREAMBLE = 200
_AXIS_NAMES = {"easting": "x", "east": "x", "northing": "y", "north": "y"}
_AXIS_NAMES |= dict.fromkeys(("elevation", "elev", "height", "altitude"), "z")
# A spreadsheet's #DIV/0! or #N/A is a faulty cell, not a comment.
_BLANK_OR_COMMENT = re.compile(r"""[\s,;|"]*(?:$|//|#(?!N/A|[A-Z/0]+[!?]))""")
_WINDOWS_NAN = re.compile(r"-?(?:nan\(\w+\)|1[.,]#(?:QNAN|IND|INF)0*)")  # as its printf writes it
_UNIT = re.compile(r"\s*[(\[][^)\]]*[)\]]")
_AXIS = re.compile(
    r"(?:(?:pos|position|points?|coord)[ ._:]?)?([xyz])(?:[ _-]?(?:m|mm|cm|ft|pos|coord\w*))?"
)


class TextTable:
    """The rows of at least `columns` numbers in a file, at most the first `rows` of them.

    Title, header and count lines may come before them, and blank rows and comments anywhere. A
    comma is a decimal mark where something else separates the cells. `values` is float64, with NaN
    where a cell is empty or holds text, which `is_text` marks.
    """

    def __init__(self, path: PathLike, columns: int, rows: int | None = None) -> None:
        self.path, self.lines = path, read_text(path).split("\n")
        self.start = self._first_row(columns)
        self.separator = _separator(self.lines[self.start])
        self.names = self._header()
        body = [line for _, line in islice(self._rows(), rows)]
        if self.separator != "," and re.search(r"\d,\d", text := "\n".join(body)):
            require(
                not re.search(r"\d\.\d", text),
                f"{path}: has both '.' and ',' inside numbers; write decimals with '.', "
                "and no thousands marks",
            )
            body = text.replace(",", ".").split("\n")
        try:
            self.values = np.loadtxt(
                body, delimiter=self.separator, quotechar='"', ndmin=2, comments=None
            )
            self.is_text = np.zeros_like(self.values, bool)
        except ValueError:  # some cell is empty or text, which matters only if it is a coordinate
            cells = self._cell_by_cell(len(body))
            self.values, self.is_text = cells.astype(float), np.equal(cells, None)  # type: ignore[call-overload]

    def xyz(self, finite: bool = True) -> Array:
        """The columns that the header names x, y and z, or else the first three.

        Without `finite`, NaN and infinity pass where the file spells them out.
        """
        numbers = self._named_columns() if self.names else self._leading_columns()
        xyz = self.values[:, numbers]
        faulty = ~np.isfinite(xyz) if finite else self.is_text[:, numbers]
        if len(broken := np.flatnonzero(faulty.any(1))):
            number, line = next(islice(self._rows(), broken[0], None))
            raise InputError(
                f"{self.path}: line {number} has a coordinate that is missing or is not a finite "
                f"number: {line.strip()[:60]!r}"
            )
        return xyz

    def _named_columns(self) -> list[int]:
        require(
            all(self.names.count(axis) == 1 for axis in "xyz"),
            f"{self.path}: its header names some of the columns x, y and z, "
            "but not each of them once",
        )
        numbers = [self.names.index(axis) for axis in "xyz"]
        named, found = len(self.names), len(_filled(_cells(self.lines[self.start], self.separator)))
        # Names with spaces, or empty last cells, make a header wider without moving x, y and z.
        fits = named == found or (
            named > found > max(numbers) and (self.separator or max(numbers) < 3)
        )
        require(fits, f"{self.path}: its header has {named} columns, but its rows have {found}")
        return numbers

    def _leading_columns(self) -> list[int]:
        first = self.values[:, 0]
        require(
            self.values.shape[1] == 3 or len(first) < 4 or (np.diff(first) != 1).any(),
            f"{self.path}: its first column counts the rows; "
            "add a header line that names x, y and z",
        )
        return [0, 1, 2]

    def _rows(self) -> Iterator[tuple[int, str]]:
        numbered = enumerate(islice(self.lines, self.start, None), self.start + 1)
        return ((number, line) for number, line in numbered if _has_content(line))

    def _first_row(self, columns: int) -> int:
        head = (
            (n, line) for n, line in enumerate(self.lines[:_LONGEST_PREAMBLE]) if _has_content(line)
        )
        split = ((n, _cells(line, _separator(line))) for n, line in head)
        earlier: list[tuple[int, list[str]]] = []
        for (start, cells), (_, following) in pairwise(chain(split, [(0, [])])):
            # pandas names its columns 0, 1, 2, ... unless told otherwise.
            counts_up = [cell for cell in cells if cell] == list(
                map(str, range(_count_numbers(cells)))
            )
            is_pandas_header = counts_up and columns > 1 and "." in "".join(following)
            leads = _count_numbers(cells[:columns]) == columns or len(following) == len(cells)
            if _count_numbers(cells) >= columns and leads and not is_pandas_header:
                # A faulty row just before must be reported, not skipped as a title.
                for number, other in reversed(earlier):
                    if (
                        len(other) != len(cells)
                        or not 0 < _count_numbers(other) == _count_numbers(cells) - 1
                    ):
                        break
                    start = number
                return start
            earlier.append((start, [] if is_pandas_header else cells))
        raise InputError(f"{self.path}: has no row of {columns} or more numbers")

    def _header(self) -> list[str]:
        """The last line before the rows that names two axes. `X (m)` and `pos.x` both name x."""
        for line in reversed(self.lines[: self.start]):
            line = _UNIT.sub("", line.lstrip("#/% ").lower())
            cells = _filled(
                _cells(
                    line,
                    self.separator
                    if self.separator and self.separator in line
                    else _separator(line),
                )
            )
            names = [match[1] if (match := _AXIS.fullmatch(cell)) else cell for cell in cells]
            names = [
                name if _AXIS_NAMES.get(name) in names else _AXIS_NAMES.get(name, name)
                for name in names
            ]
            if len({"x", "y", "z"} & set(names)) >= 2 and not _count_numbers(names):
                return names
        return []

    def _cell_by_cell(self, rows: int) -> Array:
        table: list[list[float | None]] = []
        for number, line in islice(self._rows(), rows):
            table.append([_number(cell) for cell in _cells(line, self.separator)])
            found, wanted = len(table[-1]), len(table[0])
            require(
                found == wanted,
                f"{self.path}: line {number} has {found} values, "
                f"but line {self.start + 1} has {wanted}",
            )
        return np.array(table, object)


def read_xyz(path: PathLike, rows: int | None = None) -> Array:
    """(N, 3) float64 positions, at most the first `rows`."""
    return TextTable(path, 3, rows).xyz()


def _has_content(line: str) -> bool:
    return not _BLANK_OR_COMMENT.match(line)


def _separator(line: str) -> str | None:
    bare = re.sub(r'"[^"]*"', "0", line).strip()
    found = next((mark for mark in _SEPARATORS if mark in bare), None)
    spaced = _cells(line, None)
    is_spaced = (
        found in (",", "\t")
        and re.search(r"\d +[-+.\d]", bare)
        and _count_numbers(spaced) == len(spaced)
    )
    return None if is_spaced else found


def _cells(line: str, separator: str | None) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    line = line if separator else line.strip()
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
    ]


def _filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    return cells[: max((n for n, cell in enumerate(cells, 1) if cell), default=0)]


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan if _WINDOWS_NAN.fullmatch(cell) else None


def _count_numbers(cells: list[str]) -> int:
    return sum(_number(cell) is not None for cell in cells)
