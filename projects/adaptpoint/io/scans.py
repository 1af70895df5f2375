"""Point-cloud and mesh files in; positions, and any fields that are asked for, out."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, require
from .arrays import read_numpy, read_raw
from .fields import read_field, usual_columns
from .files import PathLike, existing_file
from .las import read_las
from .limits import check_bytes, check_count, check_lines
from .meshes import read_obj, read_off, read_stl
from .pcd import read_pcd
from .ply import read_ply
from .surfaces import sample_surface
from .tables import IN_DEGREES, Array, Columns, Table, column_names, matrix_table
from .text import TEXT_KINDS, TextTable

READERS: dict[str, Callable[..., Table]] = {
    ".ply": read_ply,
    ".off": read_off,
    ".obj": read_obj,
    ".stl": read_stl,
    **dict.fromkeys(TEXT_KINDS, TextTable),
    **dict.fromkeys((".npy", ".npz"), read_numpy),
    **dict.fromkeys((".las", ".laz"), read_las),
    ".pcd": read_pcd,
    ".bin": read_raw,
}
_LINE_BASED = (*TEXT_KINDS, ".obj", ".off")
_ROWS_INSPECTED = 4096
_DEGREES_THINNESS = 500  # a degree is 111 km, so in degrees even a wide tile is a needle


class Positions(NamedTuple):
    """A scan. `fields` has an array of N rows for each name that was asked for."""

    xyz: Array  # (N, 3) float64, all finite
    measured: Array  # a flag for each row of the source: whether it is in `xyz`
    fields: Mapping[str, Array] = MappingProxyType({})
    vertices: Array | None = None  # (V, 3), of a mesh, whose `xyz` are drawn from its faces

    @property
    def dropped(self) -> int:
        return len(self.measured) - len(self.xyz)

    @property
    def points(self) -> Array:
        """(N, 3 + C) float64: xyz, and then the fields in order, which must all be numbers."""
        return np.column_stack([self.xyz, *self.fields.values()]) if self.fields else self.xyz


def read_scan(path: PathLike, columns: Columns = None, fields: Sequence[str] = ()) -> Positions:
    """Read a point cloud, or points drawn by area from the surface of a mesh.

    Args:
        path: a file with one of the extensions in `READERS`.
        columns: for a file that does not name x, y and z, as a list or separated by commas. Either
            the three names that its header has for them (`"px,py,pz"`), or its columns in order,
            with `_` for one to pass over (`"_,x,y,z"`, `"x,y,z,intensity"`). A number K stands for
            x, y, z and K − 3 more. A `.bin` file needs all of its columns.
        fields: what else to read for each point. "intensity" is (N,) float32 in the file's units,
            "color" is (N, 3) float32 from 0 to 1, and "normals" is (N, 3) float32 of length 1, or
            0 where one is missing. Any other name gives that column as it is stored.

    Raises:
        InputError: naming the file and the cause, whatever is wrong with it.
    """
    names = [fields] if isinstance(fields, str) else fields
    return read_chosen_fields(Path(path), columns, lambda table, rows: names)


def read_chosen_fields(
    path: Path, columns: Columns, choose: Callable[[Table, int], Sequence[str]]
) -> Positions:
    """`read_scan`, with the fields that `choose` names for the file's table and its row count."""
    column_names(columns)
    with reading(path) as kind:
        table = read_raw(path, columns) if kind == ".bin" else READERS[kind](path)
        xyz = table.positions(columns)
        fields = choose(table, len(xyz))
        if table.polygons is None or not (table.polygons.sizes >= 3).any():
            return _checked(path, xyz, {name: read_field(table, name, len(xyz)) for name in fields})
        surface = sample_surface(path, xyz, table.polygons)
        values = {
            name: surface.normals
            if name == "normals"
            else read_field(table, name, len(xyz))[surface.vertices]
            for name in fields
        }
        return _checked(path, surface.xyz, values)._replace(vertices=xyz)


@contextmanager
def reading(path: Path) -> Iterator[str]:
    """Give a scan's extension, once its size is checked, and blame the file for what then fails."""
    kind = path.suffix.lower()
    try:
        require(not path.exists() or os.access(path, os.R_OK), f"{path}: permission denied")
        size = existing_file(path).stat().st_size
        require(kind in READERS, f"{path}: is of no known kind; these are: {' '.join(READERS)}")
        require(size, f"{path}: is empty")
        check_bytes(path, size)
        if kind in _LINE_BASED:
            check_lines(path)
        yield kind
    except InputError:
        raise
    except Exception as error:  # each library fails in its own ways
        cause = str(error).strip().split("\n")[0] or type(error).__name__
        raise InputError(f"{path}: cannot be read as {kind[1:].upper()}: {cause}") from error


def checked_scan(points: Any, origin: object, fields: Sequence[str] = ()) -> Positions:
    """The scan in an array, under the same checks as one in a file.

    Args:
        points: (N, 3 + C) or (3, N).
        origin: What messages call it.
        fields: Which of "intensity", "color" and "normals" follow xyz, in their order.
    """
    try:
        values = np.asarray(points)
    except (ValueError, TypeError) as error:
        raise InputError(f"{origin}: is no array of points ({error})") from None
    table = matrix_table(origin, values)
    xyz = table.numbers([0, 1, 2])
    if fields:
        table.names = ["x", "y", "z", *(name for field in fields for name in usual_columns(field))]
        require(
            values.shape == (len(xyz), len(table.names)),
            f"{origin}: has shape {values.shape}, but needs the columns {', '.join(table.names)}",
        )
    return _checked(origin, xyz, {name: read_field(table, name, len(xyz)) for name in fields})


def _checked(origin: object, xyz: Array, fields: dict[str, Array]) -> Positions:
    """Rows with NaN or infinity, which depth cameras write for missing returns, are dropped."""
    require(len(xyz), f"{origin}: has no points")
    check_count(origin, len(xyz))
    measured = np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2])
    require(measured.any(), f"{origin}: every point has NaN or infinite coordinates")
    if not measured.all():
        xyz, fields = xyz[measured], {name: values[measured] for name, values in fields.items()}
    some = xyz[:: -(-len(xyz) // _ROWS_INSPECTED)]
    require(
        (some != xyz[0]).any() or (xyz != xyz[0]).any(),
        f"{origin}: all of its points lie at one position",
    )
    require(not _is_in_degrees(some), f"{origin}: {IN_DEGREES}")
    return Positions(xyz, measured, fields)


def _is_in_degrees(xyz: Array) -> bool:
    """Whether the points form a needle that stands at a possible longitude and latitude."""
    xyz = xyz[xyz.any(1)]  # a row of zeros is a missing return
    if len(xyz) < 2 or np.abs(xyz).max() > 1e6:
        return False
    extents = np.ptp(xyz, axis=0)
    across = np.argsort(extents)[:2]
    width, place = extents[across].max(), np.sort(np.abs(xyz[0, across]))
    is_needle = 0 < width < min(1, extents.max() / _DEGREES_THINNESS)
    return bool(is_needle and place[0] <= 90 and 10 * width < place[1] <= 360)


def is_hidden(path: Path) -> bool:
    return path.name.startswith((".", "__MACOSX"))


def scan_files(folder: Path) -> Iterator[Path]:
    """The files of a known kind at any depth, in order.

    Hidden files and folders are left out. A link to a folder is followed, unless that folder holds
    the link or has been listed already.
    """
    return _walk(folder, set())


def _walk(folder: Path, listed: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in listed or (folder.is_symlink() and _leads_back_up(folder)):
        return
    listed.add(real)
    try:
        paths = [(path, path.is_dir()) for path in sorted(folder.iterdir()) if not is_hidden(path)]
    except PermissionError:
        yield folder  # to be reported by `read_scan`, as one input among the others
        return
    for path, is_folder in paths:
        if is_folder:
            yield from _walk(path, listed)
        elif path.suffix.lower() in READERS:
            yield path


def _leads_back_up(link: Path) -> bool:
    target, spelled = link.resolve(), Path(os.path.normpath(link.absolute()))
    return any(above.resolve().is_relative_to(target) for above in spelled.parents)
