"""What a scan holds for each point besides its position, in one form for every format."""

from collections.abc import Sequence

import numpy as np

from ..errors import InputError, require
from .names import find_column, listed
from .tables import Array, Table

# Each spelling is the names of three columns, or of one that holds the whole field.
_SPELLINGS = {
    "intensity": ["intensity", "intensities", "reflectance", "reflectivity", "remission", "i"],
    "color": [
        *("red green blue", "r g b", "rf gf bf", "diffuse_red diffuse_green diffuse_blue"),
        *("rgb:0 rgb:1 rgb:2", "color", "colors", "colour", "colours", "rgb", "rgba"),
    ],
    "normals": [
        *("nx ny nz", "normal_x normal_y normal_z", "normals:0 normals:1 normals:2"),
        *("normals", "normal"),
    ],
}
_SHAPES: dict[str, list[tuple[int, ...]]] = {  # of one point's value; a colour may have an alpha
    "intensity": [()],
    "color": [(3,), (4,)],
    "normals": [(3,)],
}


def read_field(table: Table, name: str, rows: int) -> Array:
    """One field of a table of so many `rows`; `read_scan` describes the forms."""
    values = _stored(table, name, rows)
    if name not in _SPELLINGS:
        return values
    require(values.dtype.kind in "fiu", f"{table.origin}: its {name} is not all numbers")
    if name == "color" and values.ndim == 1:
        values = _unpacked_colors(table, values)
    require(
        values.shape[1:] in _SHAPES[name], f"{table.origin}: its {name} has shape {values.shape}"
    )
    numbers = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    if name == "color":
        return numbers[:, :3] / _full_brightness(values.dtype, numbers[:, :3])
    return unit_vectors(numbers) if name == "normals" else numbers


def usual_columns(name: str) -> list[str]:
    """The names that the columns of "intensity", "color" or "normals" most often have."""
    return _SPELLINGS[name][0].split()


def unit_vectors(vectors: Array) -> Array:
    """(N, 3) float32 of length 1, or 0 where the given vector is."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return (vectors / np.where(lengths > 0, lengths, 1)).astype(np.float32)


def _stored(table: Table, name: str, rows: int) -> Array:
    spellings = [text.split() for text in _SPELLINGS[name]] if name in _SPELLINGS else [[name]]
    for spelling in spellings:
        if parts := _columns(table, spelling):
            values = parts[0] if len(parts) == 1 else np.stack(parts, 1)
            return _one_row_each(table, name, values, rows)
    raise InputError(f"{table.origin}: has no field {name!r}; {held_fields(table)}")


def held_fields(table: Table) -> str:
    """For a message about a field that is missing."""
    known = listed([*table.names, *table.others])
    return f"it has {known}" if known else "its columns have no names; give them with --columns"


def _columns(table: Table, wanted: Sequence[str]) -> list[Array]:
    """All of the wanted columns, or none."""
    names, found = [*table.names, *table.others], []
    for place in (find_column(names, name) for name in wanted):
        if place is None:
            return []
        is_column = place < len(table.names)
        found.append(table.column(place) if is_column else np.asarray(table.others[names[place]]))
    return found


def _one_row_each(table: Table, name: str, values: Array, rows: int) -> Array:
    if values.ndim > 1 and values.shape[0] * values.shape[1] == rows:  # an organised cloud
        values = values.reshape(rows, *values.shape[2:])
    require(
        values.shape[:1] == (rows,),
        f"{table.origin}: its {name!r} has shape {values.shape}, but there are {rows} points",
    )
    return values.astype(values.dtype.newbyteorder("="))


def _unpacked_colors(table: Table, packed: Array) -> Array:
    """PCL keeps a colour as the bytes B, G, R, A of one 32-bit number, often a float."""
    if packed.dtype == np.float64:  # from text, where a whole number is those bits themselves
        packed = packed.astype(np.int64 if (packed == packed.round()).all() else np.float32)
    require(packed.itemsize >= 4, f"{table.origin}: its color has one channel, not three")
    bits = packed.view(np.uint32) if packed.dtype == np.float32 else packed
    return np.stack([(bits >> shift) & 255 for shift in (16, 8, 0)], 1).astype(np.uint8)


def _full_brightness(stored: np.dtype, colors: Array) -> int:
    """The type does not tell: LAS files often keep 8-bit colours in 16 bits, and text has none."""
    brightest = colors.max()
    if stored.kind == "f" and brightest <= 1:
        return 1
    return 255 if brightest <= 255 else 65535
