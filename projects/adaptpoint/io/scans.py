"""Point-cloud and mesh files in, (N, 3) float64 positions out."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, require
from .files import PathLike, existing_file
from .limits import check_count, check_size
from .meshes import read_mesh_or_ply
from .text import TEXT_KINDS, Array, TextTable

_RAW_COLUMNS = 11  # ScanObjectNN: position, normal, colour, instance, class
_NPZ_KEYS = ("points", "xyz", "vertices", "data", "pos", "coord")


class Positions(NamedTuple):
    xyz: Array  # (N, 3) float64, all finite
    measured: Array  # a flag for each row of the source: whether it is in `xyz`

    @property
    def dropped(self) -> int:
        return len(self.measured) - len(self.xyz)


def _first_three(path: Path, table: Array) -> Array:
    if names := {name.lower(): name for name in table.dtype.names or ()}:
        require({"x", "y", "z"} <= set(names), f"{path}: has no fields x, y and z")
        return np.stack([table[names[axis]].ravel() for axis in "xyz"], 1)
    table = table[0] if table.ndim == 3 and len(table) == 1 else table
    require(table.dtype.kind in "fiu", f"{path}: holds {table.dtype}, not numbers")
    is_wide = table.ndim == 2 and table.shape[1] > max(len(table), 16)  # probably (3, N)
    require(
        table.ndim == 2 and table.shape[1] >= 3 and not is_wide,
        f"{path}: has shape {table.shape}, not one row of x, y, z, ... for each point",
    )
    return table[:, :3]


def _read_numpy(path: Path) -> Array:
    stored = np.load(path, allow_pickle=False)
    if isinstance(stored, np.ndarray):
        return _first_three(path, stored)
    with stored:
        names = {name.lower(): name for name in stored.files}
        if {"x", "y", "z"} <= set(names):
            return np.stack([stored[names[axis]].ravel() for axis in "xyz"], 1)
        known = [names[key] for key in _NPZ_KEYS if key in names] or stored.files
        require(
            len(known) == 1, f"{path}: holds the arrays {stored.files}; name one of them 'points'"
        )
        return _first_three(path, stored[known[0]])


def _read_las(path: Path) -> Array:
    import laspy

    scan = laspy.read(path)
    found, declared = len(scan.points), scan.header.point_count
    require(found == declared, f"{path}: is truncated: it has {found} of its {declared} points")
    return scan.xyz


def _read_pcd(path: Path) -> Array:
    from pypcd4 import PointCloud

    cloud = PointCloud.from_path(path)
    xyz, declared = _first_three(path, cloud.pc_data), cloud.metadata.points
    require(
        len(xyz) == declared, f"{path}: is truncated: it has {len(xyz)} of its {declared} points"
    )
    return xyz


def _read_text(path: Path) -> Array:
    return TextTable(path, 3).xyz(finite=False)


def _read_scanobjectnn(path: Path) -> Array:
    values = np.fromfile(path, "<f4")
    require(
        len(values) and values[0] * np.float64(_RAW_COLUMNS) == len(values) - 1,
        f"{path}: is truncated, or is not ScanObjectNN's .bin (a count, "
        f"then {_RAW_COLUMNS} floats to a point)",
    )
    return values[1:].reshape(-1, _RAW_COLUMNS)[:, :3]


READERS: dict[str, Callable[[Path], Any]] = {
    **dict.fromkeys((".ply", ".off", ".obj", ".stl"), read_mesh_or_ply),
    **dict.fromkeys(TEXT_KINDS, _read_text),
    **dict.fromkeys((".npy", ".npz"), _read_numpy),
    **dict.fromkeys((".las", ".laz"), _read_las),
    ".pcd": _read_pcd,
    ".bin": _read_scanobjectnn,
}


def read_scan(path: PathLike) -> Positions:
    """A mesh gives points drawn from its surface by area."""
    path = existing_file(path)
    kind = path.suffix.lower()
    require(kind in READERS, f"{path}: is of no known kind; these are: {' '.join(READERS)}")
    require(path.stat().st_size, f"{path}: is empty")
    try:
        check_size(path)
        xyz = READERS[kind](path)
    except InputError:
        raise
    except Exception as error:  # each library fails in its own ways
        cause = str(error).strip().split("\n")[0] or type(error).__name__
        raise InputError(f"{path}: cannot be read as {kind[1:].upper()}: {cause}") from error
    return checked_scan(xyz, path)


def checked_scan(points: Any, origin: object) -> Positions:
    """Rows with NaN or infinity, which depth cameras write for missing returns, are dropped."""
    xyz = np.asarray(points)
    require(
        xyz.ndim == 2 and xyz.shape[1] >= 3, f"{origin}: has shape {xyz.shape}, not (points, 3)"
    )
    require(len(xyz), f"{origin}: has no points")
    check_count(origin, len(xyz))
    xyz = np.require(xyz[:, :3], np.float64, ["C", "W", "E"])
    measured = np.isfinite(xyz[:, 0]) & np.isfinite(xyz[:, 1]) & np.isfinite(xyz[:, 2])
    require(measured.any(), f"{origin}: every point has NaN or infinite coordinates")
    xyz = xyz if measured.all() else xyz[measured]
    require((xyz != xyz[0]).any(), f"{origin}: all of its points lie at one position")
    return Positions(xyz, measured)


def is_hidden(path: Path) -> bool:
    return path.name.startswith((".", "__MACOSX"))


def scan_files(folder: Path, visited: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files of a known kind at any depth, in order. Hidden files and folders are left out."""
    if (real := folder.resolve()) in visited:  # a link back up
        return
    for path in sorted(folder.iterdir()):
        if is_hidden(path):
            continue
        if path.is_dir():
            yield from scan_files(path, visited | {real})
        elif path.suffix.lower() in READERS:
            yield path
