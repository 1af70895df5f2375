"""Tables of numbers as text, one point to a row."""

import csv
import re
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, require
from .files import PathLike, read_text

Array = np.ndarray[Any, Any]

_SEPARATORS = ";|\t,"  # in the order of precedence; without any, spaces separate
_DECIMAL_COMMA = re.compile(r"\d,\d")
_SPACED_FIELDS = re.compile(r'[\d"] +[-+.\d"]')
_COMMENT = re.compile(r"^[ \t]*(?:#|//).*", re.MULTILINE)
_PREAMBLE_LINES = 200


class Table(NamedTuple):
    path: Path
    names: list[str]  # from the header, in lower case; empty without one
    values: Array  # (rows, columns) float64, NaN where a cell is empty or holds text
    first_line: int
    lines: list[str]

    def xyz(self) -> Array:
        """The columns that the header names x, y and z, or else the first three."""
        named = [axis in self.names for axis in "xyz"]
        require(
            all(named) or not any(named),
            f"{self.path}: its header names some of the columns x, y and z, but not all",
        )
        return self.columns([self.names.index(axis) for axis in "xyz"] if all(named) else [0, 1, 2])

    def columns(self, numbers: list[int]) -> Array:
        require(
            max(numbers) < self.values.shape[1],
            f"{self.path}: its header has more columns than its rows",
        )
        values = self.values[:, numbers]
        if len(broken := np.flatnonzero(~np.isfinite(values).all(1))):
            filled = [n for n, line in enumerate(self.lines) if not _is_blank(line)]
            line = filled[broken[0]]
            raise InputError(
                f"{self.path}: line {self.first_line + line} has a coordinate that is missing, NaN, "
                f"infinite or not a number: {self.lines[line].strip()[:60]!r}"
            )
        return values


def read_xyz(path: PathLike, rows: int | None = None) -> Array:
    """(N, 3) float64 positions, at most the first `rows`."""
    return read_table(path, 3, rows).xyz()


def read_table(path: PathLike, columns: int, rows: int | None = None) -> Table:
    """Read from the first line that starts a run of rows with at least `columns` numbers.

    Title, header and count lines may come before it, and blank rows and comments anywhere. A comma
    is a decimal mark where something else separates the cells.
    """
    text = read_text(path)
    head = text.split("\n", _PREAMBLE_LINES)[:_PREAMBLE_LINES]
    start = _first_row(head, columns)
    require(start is not None, f"{path}: has no row of {columns} or more numbers")
    assert start is not None
    body = text[sum(len(line) + 1 for line in head[:start]) :]
    body = _COMMENT.sub("", body) if "#" in body or "//" in body else body
    separator = _separator(head[start])
    if separator != "," and _DECIMAL_COMMA.search(body):
        require(
            not re.search(r"\d\.\d", body),
            f"{path}: has both '.' and ',' inside numbers; write decimals with '.', and no thousands marks",
        )
        body = body.replace(",", ".")
    lines = body.split("\n")
    filled = list(islice((line for line in lines if not _is_blank(line)), rows))
    try:
        values = np.loadtxt(filled, delimiter=separator, quotechar='"', ndmin=2, comments=None)
    except ValueError:  # some cell is empty or text, which matters only if it is a coordinate
        values = _cell_by_cell(path, start + 1, lines, separator, len(filled))
    return Table(Path(path), _names(head[:start], separator), values, start + 1, lines)


def _is_blank(line: str) -> bool:
    return not line.strip(' \t,;|"')


def _separator(line: str) -> str | None:
    bare = re.sub(r'"[^"]*"', "0", line).strip()
    found = next((mark for mark in _SEPARATORS if mark in bare), None)
    spaced = found in (",", "\t") and _SPACED_FIELDS.search(bare)
    return None if spaced and all(map(_is_number, _cells(line, None))) else found


def _cells(line: str, separator: str | None) -> list[str]:
    line = line.strip() if separator is None else line
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True))
    ]


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _is_number(cell: str) -> bool:
    return _number(cell) is not None


def _first_row(head: list[str], columns: int) -> int | None:
    """A row is mostly numbers, or has enough of them and lies under a header as wide as itself."""
    header_width = 0
    for number, line in enumerate(head):
        cells = [cell for cell in _cells(line, _separator(line)) if cell]
        numbers = 0 if _COMMENT.match(line) else sum(map(_is_number, cells))
        if numbers >= columns and (
            all(map(_is_number, cells[:columns])) or len(cells) <= header_width
        ):
            return number
        if {"x", "y", "z"} <= set(_names([line], _separator(line))):
            if header_width == 0 and numbers == 0:
                header_width = len(cells)
        elif header_width and numbers and len(cells) > 1:
            return number  # a faulty first row must be reported, not skipped as a title
    return None


def _names(preamble: list[str], separator: str | None) -> list[str]:
    """The last line that names a coordinate. Units and prefixes go: `X (m)` and `pos.x` are x."""
    for line in reversed(preamble):
        line = re.sub(r"\s*[(\[][^)\]]*[)\]]", "", line.lstrip("#/ ").lower())
        cells = _cells(line, separator if separator and separator in line else _separator(line))
        names = [
            re.sub(
                r"^(?:pos|position|points?|coord)[ ._:]?(?=[xyz]$)|(?<=^[xyz])[ _](?:m|mm|cm|coord\w*)$",
                "",
                cell,
            )
            for cell in cells
        ]
        if len({"x", "y", "z"} & set(names)) >= 2:
            return names
    return []


def _cell_by_cell(
    path: PathLike, first_line: int, lines: list[str], separator: str | None, rows: int
) -> Array:
    table: list[list[float | None]] = []
    for number, line in enumerate(lines, first_line):
        if len(table) < rows and not _is_blank(line):
            table.append([_number(cell) for cell in _cells(line, separator)])
            require(
                len(table[-1]) == len(table[0]),
                f"{path}: line {number} has {len(table[-1])} values, but line {first_line} has {len(table[0])}",
            )
    return np.array(table, float)
