"""Where a text file's rows start, what separates their cells, and which line is its header."""

import csv
import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ..errors import InputError
from .names import UNIT, axis_candidates, is_usual_column

_SEPARATORS = ";|\t,"  # in the order of precedence; without any, spaces separate
_LONGEST_PREAMBLE = 200
# A spreadsheet's #DIV/0! or #N/A is a faulty cell, not a comment.
_BLANK_OR_COMMENT = re.compile(r"""[\s,;|"]*(?:$|//|%|#(?!N/A|[A-Z/0]+[!?]))""")
_BEFORE_NAMES = re.compile(r"[#/% ]*(?:\w+ ?[:=] +)?")  # "# " or "// columns: "
_PROSE = re.compile(r"(?i)\b(?:of|from|by|the|with|in|for|at|on|and|is|to)\s|[:=]\s|\w[.:!]$")
_SUMMARY = re.compile(r'(?i)[\s,;|"]*(?:(?:grand |sub)?totals?|sum|mean|average|min|max)[\s,;|":]')
_WINDOWS_NAN = re.compile(r"-?(?:nan\(\w+\)|1[.,]#(?:QNAN|IND|INF)0*)")  # as its printf writes it


class Header(NamedTuple):
    line: int  # its place among the file's lines
    names: list[str]
    separator: str | None  # which need not be that of the rows


def has_content(line: str) -> bool:
    return not _BLANK_OR_COMMENT.match(line)


def number(cell: str) -> float | None:
    """None if the cell is empty or holds text."""
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan if _WINDOWS_NAN.fullmatch(cell.strip()) else None


def count_numbers(cells: Sequence[str]) -> int:
    return sum(number(cell) is not None for cell in cells)


def split_cells(line: str, separator: str | None) -> list[str]:
    """A separator of None stands for any run of spaces and tabs."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    line = line if separator else line.strip().replace("\t", " ")
    (cells,) = csv.reader([line], delimiter=separator or " ", skipinitialspace=True)
    return [cell.strip() for cell in cells]


def filled(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    return cells[: max((n for n, cell in enumerate(cells, 1) if cell), default=0)]


def separator_of(line: str) -> str | None:
    """The one that finds the most numbers, since notes and decimal commas hold others."""
    unquoted = re.sub(r'"[^"]*"', "0", line).strip()
    marks: list[str | None] = [mark for mark in _SEPARATORS if mark in unquoted]
    best = max(marks, key=lambda mark: count_numbers(split_cells(line, mark)), default=None)
    found = count_numbers(split_cells(line, best))
    spaced = split_cells(line, None)
    is_all_numbers = count_numbers(spaced) == len(spaced)
    if count_numbers(spaced) > found and (found < 3 or is_all_numbers):
        return None
    return best


def find_first_row(origin: object, lines: Sequence[str], columns: int) -> int:
    """The place of the first line that is a row of at least `columns` numbers."""
    head = [(n, line) for n, line in enumerate(lines[:_LONGEST_PREAMBLE]) if has_content(line)]
    split = (split_cells(line, separator_of(line)) for _, line in [*head, (0, "")])
    earlier: list[tuple[int, list[str]]] = []
    for (start, _), (cells, following) in zip(head, pairwise(split), strict=True):
        if columns > 1 and _is_pandas_header(cells, following):
            earlier.append((start, []))
            continue
        leads_with_numbers = count_numbers(cells[:columns]) == columns
        is_like_next = len(following) == len(cells) or count_numbers(following) >= columns
        if count_numbers(cells) >= columns and (leads_with_numbers or is_like_next):
            if not leads_with_numbers and _is_title(cells, following):
                continue
            # A faulty row just before must be reported, not skipped as a title.
            for place, other in reversed(earlier):
                lacks_one_number = 0 < count_numbers(other) == count_numbers(cells) - 1
                if len(other) != len(cells) or not lacks_one_number:
                    break
                start = place
            return start
        earlier.append((start, cells))
    raise InputError(f"{origin}: has no row of {columns} or more numbers")


def find_end(lines: Sequence[str], start: int) -> int:
    """The place after the last row. A spreadsheet's closing `Total` or `Average` is no point."""
    end = len(lines)
    while end > start + 1 and (_SUMMARY.match(lines[end - 1]) or not has_content(lines[end - 1])):
        end -= 1
    return end


def join_quoted_lines(lines: list[str], separator: str) -> list[str]:
    """Make one row of the lines that a quoted note runs over, leaving the others empty."""
    opening = re.compile(rf'(?:^|{re.escape(separator)})"[^"]*$')
    joined, open_row = list(lines), None
    for place, line in enumerate(lines):
        is_uneven = line.count('"') % 2 == 1
        if open_row is not None and is_uneven and not opening.search(line):
            joined[open_row : place + 1] = [" ".join(lines[open_row : place + 1])] + [""] * (
                place - open_row
            )
            open_row = None
        elif is_uneven and opening.search(line):
            open_row = place
        elif open_row is not None and count_numbers(line.split(separator)) >= 3:
            open_row = None  # the quote was a stray one, since rows follow
    return joined


def _is_pandas_header(cells: list[str], following: list[str]) -> bool:
    """pandas names its columns 0, 1, 2, ... unless told otherwise."""
    names = [cell for cell in cells if cell]
    return names == [str(n) for n in range(len(names))] and "." in "".join(following)


def _is_title(cells: list[str], following: list[str]) -> bool:
    """Such as `Origin 10 20 30`: its numbers are not where those of the next line are."""
    here, there = ([number(cell) is not None for cell in row] for row in (cells, following))
    return len(cells) != len(following) and here[:3] != there[:3]


def find_header(preamble: Sequence[str], row: list[str], separator: str | None) -> Header | None:
    """The line that names the columns, if any does.

    Args:
        preamble: the lines before the first row.
        row: the cells of that row.
        separator: what separates them.
    """
    lines = [_as_header(n, line, separator) for n, line in enumerate(preamble)][::-1]
    for header in lines:
        axes_named = sum(map(bool, axis_candidates(header.names)))
        is_sentence = _PROSE.search(preamble[header.line]) and axes_named < 3
        if axes_named >= 2 and not count_numbers(header.names) and not is_sentence:
            return header
    nearest = next((header for header in lines if len(header.names) >= 3), None)
    if nearest and _names_columns(preamble[nearest.line], nearest.names, row, separator):
        return nearest
    return None


def _as_header(place: int, line: str, separator: str | None) -> Header:
    line = _BEFORE_NAMES.sub("", line, count=1)
    if not separator or separator not in line:
        separator = next((mark for mark in _SEPARATORS if mark in line.strip()), None)
    names = filled(split_cells(line if separator else UNIT.sub("", line), separator))
    return Header(place, names, separator)


def _names_columns(line: str, names: list[str], row: list[str], separator: str | None) -> bool:
    """Whether a line that names no axes is a header all the same, and not a title."""
    if count_numbers(names) * 2 >= len(names):
        return False
    width, usual = len(filled(row)), sum(map(is_usual_column, names))
    if separator and separator in line and len(names) >= width > 3:
        return True
    if _PROSE.search(_BEFORE_NAMES.sub("", line, count=1).strip()) or count_numbers(names):
        return False
    if width == 3 and not has_content(line):  # comments of three words are common
        return usual >= 2
    is_short_by_row_names = len(names) == width - 1 and '"' in line
    return len(names) == width or is_short_by_row_names or usual >= 2
