"""PLY clouds and meshes. The header is read here, and the rows by NumPy."""

import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, require
from .limits import check_complete, check_count
from .tables import Array, Polygons, Table
from .text import load_rows

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"half": "f2", "float": "f4", "double": "f8"}
_TYPES |= {
    f"{kind}{bits}": f"{kind[0]}{bits // 8}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}
_TYPES |= {"float16": "f2", "float32": "f4", "float64": "f8"}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_END_OF_HEADER = re.compile(rb"(?i)(\r\n|\n|\r)[ \t]*end_header[ \t]*(?:\1|\r?\n|\Z)")
_LONGEST_HEADER = 2**20


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    size_dtype: np.dtype | None  # of a list's length; None for a single value
    line: int  # its place in the header

    @property
    def is_list(self) -> bool:
        return self.size_dtype is not None


class Element(NamedTuple):
    name: str
    length: int
    properties: list[Property]


class Rows(NamedTuple):
    """An element's values, and where they lie in the body: in bytes, or in lines of text."""

    values: dict[str, Any]  # an (N,) array for a single value, and `Polygons` for a list
    start: int
    end: int


class PlyFile:
    """A parsed file: its `header` lines, its `elements`, their `rows` by name, and the `body`."""

    def __init__(self, path: Path) -> None:
        self.path, content = path, path.read_bytes()
        require(
            content[:16].lstrip(b"\xef\xbb\xbf \r\n")[:3].lower() == b"ply",
            f"{path}: is no PLY file",
        )
        end = _END_OF_HEADER.search(content, 0, _LONGEST_HEADER)
        if end is None:
            raise InputError(f"{path}: cannot be read as PLY: it is truncated before end_header")
        self.header = content[: end.end()].splitlines()
        self.encoding, self.elements = self._declarations()
        self.body: Any = memoryview(content)[end.end() :]
        if self.is_text:
            self.body = [
                line for line in str(self.body, "ascii", "replace").splitlines() if line.strip()
            ]
        self.rows: dict[str, Rows] = {}
        position = 0
        for element in self.elements:
            read = self._text_rows if self.is_text else self._binary_rows
            rows = read(element, position) if element.length and element.properties else None
            if rows:
                self.rows.setdefault(element.name, rows)
                position = rows.end
        self._check_nothing_follows(position)

    @property
    def is_text(self) -> bool:
        return self.encoding == "ascii"

    def _declarations(self) -> tuple[str, list[Element]]:
        encoding, order, elements = "", "=", []
        for place, line in enumerate(self.header):
            spelled = line.decode(errors="replace").split()
            try:
                match [word.lower() for word in spelled]:
                    case ["format", encoding, *_]:
                        order = _BYTE_ORDERS[encoding]
                    case ["element", name, length]:
                        elements.append(Element(name, int(length), []))
                    case ["property", "list", size, kind, _]:
                        dtypes = np.dtype(order + _TYPES[kind]), np.dtype(order + _TYPES[size])
                        elements[-1].properties.append(Property(spelled[4], *dtypes, place))
                    case ["property", kind, _, *_]:
                        name, dtype = " ".join(spelled[2:]), np.dtype(order + _TYPES[kind])
                        elements[-1].properties.append(Property(name, dtype, None, place))
                    case ["element" | "property", *_]:
                        raise ValueError
            except (LookupError, ValueError):
                raise InputError(
                    f"{self.path}: line {place + 1} of its header is not valid PLY: {line[:60]!r}"
                ) from None
        require(encoding, f"{self.path}: its header has no format line")
        for element in elements:
            require(element.length >= 0, f"{self.path}: declares {element.length} rows")
            check_count(self.path, element.length, f"{element.name} rows")
        return encoding, elements

    def _check_nothing_follows(self, position: int) -> None:
        """More data than the header declares means that its counts or types are wrong."""
        rest = self.body[position:]
        if self.is_text:
            is_data = bool(rest and re.match(r"\s*[-+.\d]", rest[0]))
        else:
            is_data = bool(bytes(rest).strip(b"\0\r\n\t "))
        require(not is_data, f"{self.path}: holds more than its header declares")

    def _text_rows(self, element: Element, start: int) -> Rows:
        lines = self.body[start : start + element.length]
        check_complete(self.path, len(lines), element.length, f"{element.name} rows")
        if any(prop.is_list for prop in element.properties):
            return Rows(self._text_lists(element, lines), start, start + len(lines))
        table, wanted = load_rows(self.path, lines, element.name), len(element.properties)
        require(
            table.shape[1] == wanted,
            f"{self.path}: its {element.name} rows have {table.shape[1]} values, not {wanted}",
        )
        values = {
            prop.name: as_declared(column, prop.dtype)
            for prop, column in zip(element.properties, table.T, strict=True)
        }
        return Rows(values, start, start + len(lines))

    def _text_lists(self, element: Element, lines: list[str]) -> dict[str, Any]:
        """All rows at once, by a cursor for each that moves through its numbers."""
        split = [line.split() for line in lines]
        numbers = np.array([cell for cells in split for cell in cells], float)
        ends = np.cumsum([len(cells) for cells in split])
        cursors = np.concatenate([[0], ends[:-1]])
        values: dict[str, Any] = {}
        cut_short = f"{self.path}: is truncated or damaged: a {element.name} row lacks values"
        for prop in element.properties:
            if prop.is_list and element.name == "vertex" and (cursors == ends).all():
                break  # some writers declare a last list, and never write it
            require((cursors < ends).all(), cut_short)
            first, cursors = numbers[cursors], cursors + 1
            if not prop.is_list:
                values[prop.name] = as_declared(first, prop.dtype)
                continue
            require(((first >= 0) & (cursors + first <= ends)).all(), cut_short)
            sizes = first.astype(np.int64)
            values[prop.name] = Polygons(numbers[_runs(cursors, sizes)], sizes)
            cursors = cursors + sizes
        return values

    def _binary_rows(self, element: Element, start: int) -> Rows:
        """One view of the bytes if every row's lists are as long as the first's, as is usual."""
        first = self._row_by_row(element._replace(length=1), start).values
        layout: list[Any] = []
        for n, prop in enumerate(element.properties):
            if prop.is_list:
                size = int(first[prop.name].sizes[0])
                layout += [(f"size{n}", prop.size_dtype), (f"value{n}", prop.dtype, (size,))]
            else:
                layout.append((f"value{n}", prop.dtype))
        record = np.dtype(layout)
        available = (len(self.body) - start) // record.itemsize
        table = np.frombuffer(self.body, record, min(available, element.length), start)
        sizes = [table[name] for name, *_ in layout if name.startswith("size")]
        if any((column != column[0]).any() for column in sizes):
            return self._row_by_row(element, start)
        check_complete(self.path, len(table), element.length, f"{element.name} rows")
        values = {}
        for n, prop in enumerate(element.properties):
            column: Any = table[f"value{n}"]
            if prop.is_list:
                column = Polygons(column.ravel(), table[f"size{n}"].astype(np.int64))
            values[prop.name] = column
        return Rows(values, start, start + table.nbytes)

    def _row_by_row(self, element: Element, start: int) -> Rows:
        order, position = _BYTE_ORDERS[self.encoding], start
        found: list[tuple[list[Any], list[int]]] = [([], []) for _ in element.properties]
        for row in range(element.length):
            try:
                for prop, (items, sizes) in zip(element.properties, found, strict=True):
                    size = 1
                    if prop.size_dtype is not None:
                        (size,) = struct.unpack_from(
                            order + _code(prop.size_dtype), self.body, position
                        )
                        position += prop.size_dtype.itemsize
                        sizes.append(size)
                    items += struct.unpack_from(
                        f"{order}{size}{_code(prop.dtype)}", self.body, position
                    )
                    position += size * prop.dtype.itemsize
            except struct.error:
                raise InputError(
                    f"{self.path}: is truncated: it ends in {element.name} row {row + 1}"
                ) from None
        values: dict[str, Any] = {}
        for prop, (items, sizes) in zip(element.properties, found, strict=True):
            column = np.array(items, prop.dtype)
            values[prop.name] = Polygons(column, np.array(sizes)) if prop.is_list else column
        return Rows(values, start, position)


def _code(dtype: np.dtype) -> str:
    """The `struct` module's letter. NumPy's for 64-bit integers depends on the platform."""
    return {"i8": "q", "u8": "Q"}.get(dtype.str[1:], dtype.char)


def _runs(starts: Array, sizes: Array) -> Array:
    """The indices start, start + 1, ... of each run, one run after another."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


def as_declared(numbers: Array, dtype: np.dtype) -> Array:
    """A column of text in its integer type, if it fits. Floats keep every digit that is written."""
    if dtype.kind == "f":
        return numbers
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(dtype)
    return whole if (whole == numbers).all() else numbers


def read_ply(path: Path) -> Table:
    """The vertices with all of their properties, and the faces if there are any."""
    rows = PlyFile(path).rows
    require("vertex" in rows, f"{path}: has no points")
    singles = {
        name: values
        for name, values in rows["vertex"].values.items()
        if not isinstance(values, Polygons)
    }
    faces = rows["face"].values if "face" in rows else {}
    corners = [values for name, values in faces.items() if name.lower().startswith("vertex_ind")]
    return Table(path, list(singles.values()), list(singles), polygons=next(iter(corners), None))
