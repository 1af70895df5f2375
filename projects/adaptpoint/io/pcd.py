"""The Point Cloud Library's PCD files. The header is read here, and the rows by NumPy."""

import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from ..errors import InputError, require
from .limits import check_bytes, check_complete, check_count
from .ply import as_declared
from .tables import Array, Table
from .text import load_rows

PADDING = "_"  # the name of bytes that only align the others
_LONGEST_HEADER = 1000  # lines
_BEST_COMPRESSION = 100  # LZF turns at most 264 bytes into 3


class Field(NamedTuple):
    name: str
    dtype: np.dtype
    width: int  # values to a point

    @property
    def size(self) -> int:
        return self.dtype.itemsize * self.width


class PcdFile:
    """A file's `header` lines, `fields`, number of `points`, `encoding` and unparsed `body`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self.header, entries = self._header(file)
            try:
                self.fields, self.points = _fields(entries), _point_count(entries)
                self.encoding = entries["DATA"][0].lower()
            except (LookupError, ValueError, TypeError):
                raise InputError(
                    f"{path}: its header's FIELDS, SIZE, TYPE, COUNT or POINTS is missing, or "
                    "does not fit the others"
                ) from None
            check_count(path, self.points)
            require(self.points > 0, f"{path}: has no points")
            self.body = file.read()

    def _header(self, file: BinaryIO) -> tuple[list[bytes], dict[str, list[str]]]:
        lines, entries = [], {}
        for _ in range(_LONGEST_HEADER):
            lines.append(file.readline(2**16))
            words = lines[-1].decode("utf-8-sig", "replace").split("#")[0].split()
            if words:
                entries[words[0].upper()] = words[1:]
            if "DATA" in entries:
                return lines, entries
        raise InputError(f"{self.path}: is truncated, or is no PCD file: it has no DATA line")

    def text_lines(self) -> list[str]:
        """The rows of an `ascii` file."""
        text = self.body.decode("ascii", "replace")
        lines = [line for line in text.splitlines() if line.strip("\0 \t") and line[0] != "#"]
        check_complete(self.path, len(lines), self.points)
        require(
            len(lines) == self.points,
            f"{self.path}: has {len(lines)} rows, but its header declares {self.points} points",
        )
        return lines

    def columns(self) -> list[tuple[Field, Array]]:
        """Each field with its (N, width) values. Text need not hold the padding."""
        if self.encoding == "ascii":
            return self._text_columns()
        row_size = sum(field.size for field in self.fields)
        if self.encoding == "binary":
            check_complete(self.path, len(self.body) // row_size, self.points)
            data, by_field = self.body, False
        else:
            data, by_field = self._decompressed(row_size * self.points), True
        columns, offset = [], 0
        for field in self.fields:
            strides = (field.size if by_field else row_size, field.dtype.itemsize)
            values: Array = np.ndarray(
                (self.points, field.width), field.dtype, data, offset, strides
            )
            columns.append((field, values))
            offset += field.size * self.points if by_field else field.size
        return columns

    def _decompressed(self, wanted: int) -> bytes:
        import lzf

        require(
            self.encoding == "binary_compressed",
            f"{self.path}: its DATA is {self.encoding!r}, not ascii, binary or binary_compressed",
        )
        damaged = f"{self.path}: is truncated or damaged: its compressed points do not unpack"
        require(len(self.body) > 8, damaged)
        packed, unpacked = struct.unpack_from("<II", self.body)
        require(packed <= len(self.body) - 8, damaged)
        require(unpacked == wanted <= _BEST_COMPRESSION * packed, damaged)
        check_bytes(self.path, unpacked)
        data = lzf.decompress(self.body[8 : 8 + packed], unpacked)
        require(data is not None and len(data) == unpacked, damaged)
        return data

    def _text_columns(self) -> list[tuple[Field, Array]]:
        lines = self.text_lines()
        table, fields = load_rows(self.path, lines, "point"), self.fields
        if table.shape[1] != sum(field.width for field in fields):
            fields = [field for field in fields if field.name != PADDING]
        wanted = sum(field.width for field in fields)
        require(
            table.shape[1] == wanted,
            f"{self.path}: its rows have {table.shape[1]} values, but its header declares {wanted}",
        )
        columns, start = [], 0
        for field in fields:
            values = table[:, start : start + field.width]
            # Whatever the header says, a packed colour is the bits of the number that is written.
            if field.name in ("rgb", "rgba") and not lines[0].split()[start].isdecimal():
                with np.errstate(over="ignore"):
                    values = values.astype(np.float32)
            else:
                values = as_declared(values, field.dtype)
            columns.append((field, values))
            start += field.width
        return columns


def _fields(entries: dict[str, list[str]]) -> list[Field]:
    names = entries.get("FIELDS") or entries["COLUMNS"]
    sizes, kinds, widths = (
        entries.get(key) or [default] * len(names)
        for key, default in (("SIZE", "4"), ("TYPE", "F"), ("COUNT", "1"))
    )
    fields = [
        Field(name, np.dtype(f"<{kind.lower()}{int(size)}"), int(width))
        for name, kind, size, width in zip(names, kinds, sizes, widths, strict=True)
    ]
    if not fields or any(field.width < 0 or field.dtype.kind not in "fiu" for field in fields):
        raise ValueError
    return [field._replace(width=max(field.width, 1)) for field in fields]


def _point_count(entries: dict[str, list[str]]) -> int:
    if "POINTS" in entries:
        return int(entries["POINTS"][0])
    return int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0])


def read_pcd(path: Path) -> Table:
    """Every field but the padding. The VIEWPOINT is the sensor's, and does not move the points."""
    columns = [
        (field, values) for field, values in PcdFile(path).columns() if field.name != PADDING
    ]
    return Table(
        path,
        [values[:, 0] if field.width == 1 else values for field, values in columns],
        [field.name for field, _ in columns],
    )
