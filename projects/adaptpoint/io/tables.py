"""The columns that every reader gives, and which of them are x, y and z."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, require
from .names import axis_candidates, find_axes, find_column, listed, names_degrees

Array = np.ndarray[Any, Any]
Columns = str | int | Sequence[str] | None  # see `read_scan`

IN_DEGREES = (
    "its positions are degrees of longitude and latitude, not lengths; "
    "project it to a system in metres, such as UTM"
)
NAME_IN_ORDER = "name its columns in order with --columns, such as --columns _,x,y,z"
_USUAL_WIDTH = 16  # columns to a point
_ROWS_INSPECTED = 1000


class Polygons(NamedTuple):
    corners: Array  # the vertex numbers of all faces, one face after another
    sizes: Array  # (F,): how many corners each face has


class Table:
    """What a file holds for each point, or for each vertex of a mesh.

    Args:
        origin: the file, for messages.
        columns: each is (N,) or (N, K), or becomes that under `np.asarray`.
        names: one for each column, or none at all if the file has no header.
        others: further arrays by name, which are looked at only if a field is asked for.
        polygons: the faces of a mesh.
    """

    doubt: str | None = None  # why the first three of unnamed columns may not be x, y and z

    def __init__(
        self,
        origin: object,
        columns: Sequence[Any],
        names: Sequence[str] = (),
        others: Mapping[str, Any] | None = None,
        polygons: Polygons | None = None,
    ) -> None:
        self.origin, self.columns, self.names = origin, list(columns), list(names)
        self.others, self.polygons = others or {}, polygons

    def column(self, place: int) -> Array:
        """One column, in the type in which it is stored."""
        return np.asarray(self.columns[place])

    def numbers(self, places: Sequence[int]) -> Array:
        """Some columns as (N, len(places)) float64."""
        stacked = np.empty((len(self.columns[places[0]]), len(places)))
        for n, place in enumerate(places):
            values = self.column(place)
            require(
                values.dtype.kind in "fiu" and values.ndim == 1,
                f"{self.origin}: column {place + 1} does not hold one number for each point",
            )
            with np.errstate(invalid="ignore"):  # a signalling NaN
                stacked[:, n] = values
        return stacked

    def positions(self, columns: Columns = None) -> Array:
        """(N, 3) float64, from the columns that the user names, the file names, or else the first.

        If `columns` gives the names of all columns, they become the table's `names`.
        """
        given, axes = column_names(columns), find_axes(self.names)
        if is_layout(given):
            axes = axes or self._rename(given)
        elif given:
            axes = self._picked(given, axes)
        if axes is None and self.names:
            raise InputError(f"{self.origin}: {self._lack_of_axes()}")
        return self.numbers(axes or self._leading_columns())

    def _rename(self, layout: list[str]) -> list[int]:
        require(
            len(layout) <= len(self.columns),
            f"{self.origin}: has {len(self.columns)} columns, but --columns names {len(layout)}",
        )
        old = self.names or [""] * len(self.columns)
        self.names = [was if name == "_" else name for name, was in zip(layout, old, strict=False)]
        self.names += old[len(layout) :]
        return [[name.lower() for name in layout].index(axis) for axis in "xyz"]

    def _picked(self, wanted: list[str], axes: list[int] | None) -> list[int]:
        places = [find_column(self.names, name) for name in wanted]
        found = [place for place in places if place is not None]
        if axes and not found:  # the names are meant for other files of the folder
            return axes
        require(self.names, f"{self.origin}: has no header to find {wanted} in; {NAME_IN_ORDER}")
        require(
            len(set(found)) == 3,
            f"{self.origin}: --columns asks for {listed(wanted)}, but it has {listed(self.names)}",
        )
        return found

    def _lack_of_axes(self) -> str:
        if names_degrees(self.names):
            return IN_DEGREES
        some = any(axis_candidates(self.names))
        fault = "some of the columns x, y and z, but not each once" if some else "no x, y and z"
        return (
            f"its header names {fault}: {listed(self.names)}. Give the names of those three "
            "with --columns A,B,C, or use --columns x,y,z if they come first"
        )

    def _leading_columns(self) -> list[int]:
        require(not self.doubt, f"{self.origin}: {self.doubt}; {NAME_IN_ORDER}")
        rows, width = len(self.columns[0]), len(self.columns)
        require(
            width <= _USUAL_WIDTH or (width < 2 * _USUAL_WIDTH and rows > 10 * width),
            f"{self.origin}: has {rows} rows of {width} numbers, like a depth image or a grid, not "
            "one row of x, y, z for each point. If the rows are points, use --columns x,y,z",
        )
        places = self.filled_columns()
        require(len(places) >= 3, f"{self.origin}: has {len(places)} columns, not x, y and z")
        require(
            len(places) == 3 or not self.numbers_the_rows(places[0], places[1:3]),
            f"{self.origin}: its first column counts the rows, like point numbers; "
            f"add a header line that names x, y and z, or {NAME_IN_ORDER}",
        )
        return places[:3]

    def filled_columns(self) -> list[int]:
        """The places of the columns that hold data."""
        return list(range(len(self.columns)))

    def numbers_the_rows(self, place: int, following: Sequence[int]) -> bool:
        """Whether a column counts up, or has distinct whole numbers beside fractional ones."""
        first, *others = (self.column(n)[:_ROWS_INSPECTED] for n in (place, *following))
        if len(first) < 4 or any(values.dtype.kind not in "fiu" for values in (first, *others)):
            return False
        if (first != first.round()).any() or len(np.unique(first)) < len(first):
            return False
        counts_up = (np.diff(first) == 1).all()
        return bool(counts_up or all((values != values.round()).any() for values in others))


def column_names(columns: Columns) -> list[str]:
    """The user's `columns` as a list, once it has been checked."""
    if columns is None:
        return []
    given = str(columns).split(",") if isinstance(columns, str | int) else columns
    names = [str(name).strip() for name in given]
    if len(names) == 1 and names[0].isdecimal() and 3 <= int(names[0]) <= 1000:
        return ["x", "y", "z"] + ["_"] * (int(names[0]) - 3)
    are_picks = len(names) == 3 and all(names) and not any(map(str.isdecimal, names))
    require(
        not names or is_layout(names) or are_picks,
        "--columns takes the three names that a header has for x, y and z (px,py,pz), or the "
        f"columns in order (_,x,y,z or x,y,z,intensity), not {','.join(names)!r}",
    )
    return names


def is_layout(names: Sequence[str]) -> bool:
    """Whether the names are those of a file's columns in order, not three picks among them."""
    return all([name.lower() for name in names].count(axis) == 1 for axis in "xyz")


def matrix_table(origin: object, values: Array, others: Mapping[str, Any] | None = None) -> Table:
    """The table of an (N, 3 + C) or a (3, N) array."""
    require(values.dtype.kind in "fiu", f"{origin}: holds {values.dtype}, not numbers")
    require(values.size, f"{origin}: has no points")
    shape_fault = f"{origin}: has shape {values.shape}, not one row of x, y, z, ... for each point"
    require(values.ndim == 2 and values.shape[1] >= 3, shape_fault)
    rows, width = values.shape
    if rows == 3 and width > 3:
        return Table(origin, list(values), others=others)
    require(
        not rows <= _USUAL_WIDTH < width, f"{shape_fault}; transpose it if its columns are points"
    )
    return Table(origin, list(values.T), others=others)
