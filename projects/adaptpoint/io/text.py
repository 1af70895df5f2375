"""Point clouds as text, one point to a row."""

import re
from itertools import islice
from typing import Any

import numpy as np

from ..errors import InputError, require
from .files import PathLike, read_text

_DECIMAL_COMMA = re.compile(r"\d,\d")
_OTHER_SEPARATOR = re.compile(r"[;|]|[\d\"]\s+[-+.\d\"]")
_TO_SPACES = str.maketrans(",;|\"'", "     ")


def _fields(line: str) -> list[str]:
    return line.translate(_TO_SPACES).split()


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _is_point(line: str) -> bool:
    fields = _fields(line)
    return len(fields) >= 3 and all(map(_is_number, fields[:3]))


def _xyz_columns(preamble: list[str]) -> list[int]:
    """Where a header names x, y and z; without one they come first."""
    for line in reversed(preamble):
        names = [name.lower() for name in _fields(line.lstrip("#/ "))]
        if {"x", "y", "z"} <= set(names):
            return [names.index(axis) for axis in "xyz"]
    return [0, 1, 2]


def read_xyz(path: PathLike, rows: int | None = None) -> np.ndarray[Any, Any]:
    """Read (N, 3) float64 positions, at most the first `rows`.

    Title, header and count lines may come before the points, and blank rows and `#` comments
    anywhere. A comma is a decimal mark where something else separates the columns.
    """
    lines = read_text(path).splitlines()
    start = next((number for number, line in enumerate(lines) if _is_point(line)), None)
    if start is None:
        raise InputError(f"{path}: has no row of three or more numbers")
    filled = (
        (number, line)
        for number, line in enumerate(lines[start:], start + 1)
        if line.strip(' \t,;|"') and not line.lstrip().startswith("#")
    )
    numbers, body = zip(*islice(filled, rows), strict=True)
    text = "\n".join(body)
    if _OTHER_SEPARATOR.search(body[0]) and _DECIMAL_COMMA.search(text):
        require("." not in text, f"{path}: mixes '.' and ',' in numbers; use '.' for decimals only")
        text = text.replace(",", ".")
    table = text.translate(_TO_SPACES).split("\n")
    columns, width = _xyz_columns(lines[:start]), len(table[0].split())
    try:
        xyz = np.loadtxt(table, ndmin=2, comments=None)[:, columns]
    except (ValueError, IndexError):
        raise InputError(f"{path}: {_first_fault(numbers, table, width)}") from None
    broken = np.flatnonzero(~np.isfinite(xyz).all(1))
    if len(broken):
        raise InputError(f"{path}: line {numbers[broken[0]]} has NaN or infinite coordinates")
    return xyz


def _first_fault(numbers: tuple[int, ...], table: list[str], width: int) -> str:
    for number, line in zip(numbers, table, strict=True):
        fields = line.split()
        if words := [field for field in fields if not _is_number(field)]:
            return f"line {number} holds {words[0]!r}, which is not a number"
        if len(fields) != width:
            return f"line {number} has {len(fields)} values, but line {numbers[0]} has {width}"
    return f"its header does not match its {width} columns"
