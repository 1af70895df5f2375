"""NumPy files, and the raw floats of `.bin` files."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import require
from .limits import check_bytes, check_count
from .names import find_axes, find_column, listed
from .tables import Array, Columns, Table, column_names, is_layout, matrix_table

POINT_ARRAYS = ("points", "xyz", "vertices", "pos", "positions", "coord", "coords", "data")
_SCANOBJECTNN = ("x", "y", "z", "nx", "ny", "nz", "red", "green", "blue", "instance", "label")
_SMALLEST_CLOUD = 256  # in a stack of clouds


def read_numpy(path: Path) -> Table:
    """A `.npy` or `.npz` file. Nothing in it is unpickled."""
    if not zipfile.is_zipfile(path):
        return _array_table(path, np.load(path, allow_pickle=False))
    with zipfile.ZipFile(path) as archive:
        check_bytes(path, sum(member.file_size for member in archive.infolist()))
    stored = np.load(io.BytesIO(path.read_bytes()), allow_pickle=False)
    names = list(stored.files)
    if axes := find_axes(names):
        return Table(path, [stored[names[place]].ravel() for place in axes], list("xyz"), stored)
    places = [find_column(names, name) for name in POINT_ARRAYS]
    candidates = [names[place] for place in places if place is not None]
    if not candidates:  # beside an array of any name, there may be labels or other single values
        candidates = names if len(names) == 1 else [n for n in names if stored[n].ndim > 1]
    require(
        len(candidates) == 1 or candidates[:1] == ["points"],
        f"{path}: holds the arrays {listed(names)}; name one of them 'points'",
    )
    return _array_table(path, stored[candidates[0]], stored)


def _array_table(path: Path, values: Array, others: Mapping[str, Any] | None = None) -> Table:
    if names := values.dtype.names:
        records = values.ravel()
        return Table(path, [records[name] for name in names], names, others)
    if values.ndim == 3 and len(values) == 1:
        values = values[0]
    elif values.ndim == 3 and values.dtype.kind in "fiu" and 3 <= values.shape[2] <= 16:
        require(values.dtype != np.uint8, f"{path}: holds a colour image, not points")
        require(
            not _is_stack(values[..., :3]),
            f"{path}: has shape {values.shape}, and looks like {len(values)} separate clouds; "
            "save each in a file of its own, or reshape it to one row for each point",
        )
        values = values.reshape(-1, values.shape[2])
    return matrix_table(path, values, others)


def _is_stack(xyz: Array) -> bool:
    """Tells (clouds, points, 3) from a camera's (height, width, 3), where neighbours are close."""
    if xyz.shape[1] < _SMALLEST_CLOUD:
        return False
    xyz = xyz[:, :_SMALLEST_CLOUD].astype(float)
    xyz[~xyz.any(2)] = np.nan  # some cameras write zeros for a missing return
    shuffled = xyz[:, np.random.default_rng(0).permutation(_SMALLEST_CLOUD)]
    with np.errstate(invalid="ignore"):
        to_next, to_any = (
            np.linalg.norm(xyz[:, 1:] - other[:, :-1], axis=2) for other in (xyz, shuffled)
        )
    measured = np.isfinite(to_next) & np.isfinite(to_any)
    return bool(measured.any() and np.median(to_next[measured]) > np.median(to_any[measured]) / 2)


def read_raw(path: Path, columns: Columns) -> Table:
    """Little-endian float32 rows: ScanObjectNN's, after their count, or as `columns` lists them."""
    values, names = np.fromfile(path, "<f4"), column_names(columns)
    if len(values) > 1 and float(values[0]) * len(_SCANOBJECTNN) == len(values) - 1:
        values, names = values[1:], list(_SCANOBJECTNN)
    else:
        require(
            is_layout(names),
            f"{path}: is not a whole ScanObjectNN object, and other .bin files do not say what "
            "they hold. Name their columns: --columns x,y,z,intensity for KITTI, "
            "--columns x,y,z,intensity,ring for nuScenes",
        )
        require(
            path.stat().st_size % (4 * len(names)) == 0,
            f"{path}: is truncated, or does not have the {len(names)} float32 values to a point "
            "that --columns names",
        )
    check_count(path, len(values) // len(names))
    return Table(path, list(values.reshape(-1, len(names)).T), names)
