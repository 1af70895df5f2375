"""Tables of numbers as text, one point to a row."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from ..errors import InputError, require
from .files import PathLike, read_data_text
from .names import find_axes
from .tables import NAME_IN_ORDER, Array, Table
from .text_layout import (
    count_numbers,
    filled,
    find_end,
    find_first_row,
    find_header,
    has_content,
    join_quoted_lines,
    number,
    separator_of,
    split_cells,
)

TEXT_KINDS = (".xyz", ".txt", ".pts", ".csv", ".tsv", ".asc", ".xyzn", ".xyzrgb")
# The columns that an extension implies, by the width of the rows.
_CONVENTIONS = {
    (".pts", 4): "x y z intensity",
    (".pts", 7): "x y z intensity red green blue",
    (".xyzn", 6): "x y z nx ny nz",
    (".xyzrgb", 6): "x y z red green blue",
}
_DECIMAL_COMMA, _DECIMAL_POINT = re.compile(r",(?<=\d,)(?=\d)"), re.compile(r"\.(?<=\d\.)\d")


class TextTable(Table):
    """The rows of numbers in a text file.

    Title, header and count lines may come before them, and blank rows and comments anywhere. A
    comma is a decimal mark where something else separates the cells.

    Args:
        path: the file.
        columns: the fewest numbers that make a row.
        rows: read only so many, the first. None reads all.
    """

    def __init__(self, path: PathLike, columns: int = 3, rows: int | None = None) -> None:
        super().__init__(path, [])
        text = read_data_text(path)
        self.lines = text.removesuffix("\n").split("\n")
        self.start = find_first_row(path, self.lines, columns)
        self.separator = separator_of(self.lines[self.start])
        if self.separator and '"' in text:
            self.lines[self.start :] = join_quoted_lines(self.lines[self.start :], self.separator)
        self.first_cells = split_cells(self.lines[self.start], self.separator)
        self.end = find_end(self.lines, self.start)
        self.header = find_header(self.lines[: self.start], self.first_cells, self.separator)
        self.columns = self._parse(rows)
        self.names = self._fitted_names() if self.header else []
        convention = _CONVENTIONS.get((Path(path).suffix.lower(), len(self.columns)))
        if convention and not self.header and not self.numbers_the_rows(0, [1, 2]):
            self.names = convention.split()

    @property
    def values(self) -> Array:
        """(N, columns) float64, with NaN where a cell is empty or holds text."""
        return np.stack([_as_numbers(cells)[0] for cells in self.columns], 1)

    def xyz(self) -> Array:
        """(N, 3) float64 `positions`, all of which must be finite."""
        xyz = self.positions()
        self._check_coordinates(~np.isfinite(xyz))
        return xyz

    def column(self, place: int) -> Array:
        """float64 if every cell that is filled holds a number, and else strings."""
        cells = self.columns[place]
        if cells.dtype != object:
            return cells
        values, is_text = _as_numbers(cells)
        if not any(cell.strip() for cell in cells[is_text]):
            return values
        return np.array([cell.strip() for cell in cells], str)

    def numbers(self, places: Sequence[int]) -> Array:
        """NaN and infinity pass where the file spells them out. An empty cell or text does not."""
        chosen = [self.columns[place] for place in places]
        unparsed = "\n".join("\n".join(cells) for cells in chosen if cells.dtype == object)
        if _DECIMAL_COMMA.search(unparsed):
            has_fractions = any((cells % 1 > 0).any() for cells in chosen if cells.dtype != object)
            require(
                not has_fractions and not _DECIMAL_POINT.search(unparsed),
                f"{self.origin}: has both '.' and ',' inside numbers; write decimals with '.', "
                "and no thousands marks",
            )
        values, is_text = zip(*map(_as_numbers, chosen), strict=True)
        if any(cells.dtype == object for cells in chosen):
            self._check_coordinates(np.stack(is_text, 1))
        return np.stack(values, 1)

    def filled_columns(self) -> list[int]:
        """Blank columns are layout at the left of a sheet, or where tabs align the others."""
        places = [
            place
            for place, cells in enumerate(self.columns)
            if cells.dtype != object or any(cell.strip() for cell in cells)
        ]
        return places if self.separator == "\t" else list(range(places[0], places[-1] + 1))

    def rows(self) -> Iterator[tuple[int, str]]:
        """Each row's place in `lines`, and its text."""
        header = self.lines[self.header.line] if self.header else None  # joined files repeat it
        has_counts = Path(str(self.origin)).suffix.lower() == ".pts" and len(self.first_cells) > 1
        for place, line in enumerate(islice(self.lines, self.start, self.end), self.start):
            starts_another_scan = has_counts and line.strip().isdecimal()
            if has_content(line) and line != header and not starts_another_scan:
                yield place, line

    def _check_coordinates(self, faulty: Array) -> None:
        if not faulty.any():
            return
        place, line = next(islice(self.rows(), np.flatnonzero(faulty.any(1))[0], None))
        hint = f". If that column is no coordinate, {NAME_IN_ORDER}" if faulty.all(0).any() else ""
        raise InputError(
            f"{self.origin}: line {place + 1} has a coordinate that is missing or is not a finite "
            f"number: {line.strip()[:60]!r}{hint}"
        )

    def _parse(self, rows: int | None) -> list[Array]:
        """Each column as float64, or else as strings. Each try is slower, and bears with more."""
        # A comment line would then fail to parse, and not pass for a row with a name.
        starts_with_number = _is_float(self.first_cells[0])
        if (
            rows is None
            and starts_with_number
            and (columns := self._load(self.lines[self.start : self.end]))
        ):
            return columns
        body = [line for _, line in islice(self.rows(), rows)]
        if self.separator != "," and not _DECIMAL_POINT.search(text := "\n".join(body)):
            body = _DECIMAL_COMMA.sub(".", text).split("\n")
        return self._load(body) or self._cell_by_cell(rows)

    def _load(self, body: list[str]) -> list[Array] | None:
        kinds = [
            float if _is_float(cell) else object for cell in split_cells(body[0], self.separator)
        ]
        record = np.dtype([(str(place), kind) for place, kind in enumerate(kinds)])
        try:
            table = np.loadtxt(
                body, record, delimiter=self.separator, quotechar='"', ndmin=1, comments=None
            )
        except ValueError:
            return None
        # An unclosed quote would swallow the rows after it.
        if object in kinds and len(table) != len(body) - body.count(""):
            return None
        return [table[name] for name in record.names or ()]

    def _cell_by_cell(self, rows: int | None) -> list[Array]:
        """Rows may differ in the notes and the empty cells at their ends, but not in numbers."""
        width = len(self.first_cells)
        needed = max(n for n, cell in enumerate(self.first_cells, 1) if number(cell) is not None)
        table = []
        for place, line in islice(self.rows(), rows):
            cells = split_cells(line, self.separator)
            if len(cells) < needed or count_numbers(cells[width:]):
                raise InputError(
                    f"{self.origin}: line {place + 1} has {len(cells)} values, "
                    f"but line {self.start + 1} has {width}"
                )
            table.append(cells[:width] + [""] * (width - len(cells)))
        return list(np.array(table, object).T)

    def _fitted_names(self) -> list[str]:
        """The header's names, one for each column, or none and a `doubt`."""
        assert self.header
        names, width = self.header.names, len(self.columns)
        named, found = len(names), len(filled(self.first_cells))
        if named == found - 1 and self._has_row_names():
            names = ["", *names]
        elif named != found and not self._may_differ(named, found):
            self.doubt = f"its header has {named} columns, but its rows have {found}"
            return []
        elif named > found and not self.separator:
            names = names[:3]  # which of the later words belong together is unknown
        return (names + [""] * width)[:width]

    def _has_row_names(self) -> bool:
        """R writes a name in front of each row, and none for that column in the header."""
        first, *others = self.lines[self.start].split(self.separator)
        is_quoted_alone = first.startswith('"') and not all('"' in cell for cell in others)
        is_text = number(self.first_cells[0]) is None
        return is_quoted_alone or is_text or self.numbers_the_rows(0, [1, 2])

    def _may_differ(self, named: int, found: int) -> bool:
        """Names with spaces, empty last cells and unnamed notes do not move x, y and z."""
        assert self.header
        if named < found:
            return not count_numbers(self.first_cells[named:])
        last_axis = max(find_axes(self.header.names) or [0])
        return last_axis < (found if self.separator else 3)


def read_xyz(path: PathLike, rows: int | None = None) -> Array:
    """(N, 3) float64 positions, at most the first `rows`."""
    return TextTable(path, 3, rows).xyz()


def load_rows(origin: object, lines: Sequence[str], what: str, width: int | None = None) -> Array:
    """(N, width) float64 from the space-separated lines of a format that has a specification.

    With a `width`, whatever follows in a line is ignored. Without, all lines must be alike.
    """
    if not lines:
        return np.empty((0, width or 0))
    try:
        return np.loadtxt(lines, ndmin=2, comments=None, usecols=range(width) if width else None)
    except ValueError:
        wanted = width or len(lines[0].split())
        for row, line in enumerate(lines, 1):
            cells = line.split()[:width]
            require(
                len(cells) == wanted and all(map(_is_float, cells)),
                f"{origin}: is truncated or damaged: {what} {row} is not {wanted} numbers: "
                f"{line.strip()[:60]!r}",
            )
        raise


def _is_float(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _as_numbers(cells: Array) -> tuple[Array, Array]:
    """A column as float64, and where it is NaN because the cell is empty or holds text."""
    if cells.dtype != object:
        return cells, np.zeros(len(cells), bool)
    parsed = [number(cell) for cell in cells]
    values = np.array([math.nan if value is None else value for value in parsed])
    return values, np.array([value is None for value in parsed])
