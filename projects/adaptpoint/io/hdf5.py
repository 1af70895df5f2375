"""The benchmarks' HDF5 files: `data` (n, P, 3), `label` (n,) or (n, 1), and `pid` (n, P).

Files written here may hold more: channels after xyz, and declared keys in the group `point_keys`.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..batch import Batch, declarations, per_point_keys
from ..errors import InputError, require
from .files import PathLike, existing_file, replacing

if TYPE_CHECKING:  # every command imports this module, and few open such a file
    import h5py

_LAYOUT = "adaptpoint_layout"  # an attribute with the declarations, if there is more than xyz
_BEST_COMPRESSION = 1100  # gzip's is 1,032 to 1


@contextmanager
def _opened(path: PathLike) -> Iterator["h5py.File"]:
    import h5py

    try:
        with h5py.File(existing_file(path), "r") as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{path}: is truncated, damaged or not an HDF5 file ({error})") from None


def _numbers(file: "h5py.File", key: str, path: PathLike) -> "h5py.Dataset":
    import h5py

    stored = file.get(key)
    require(isinstance(stored, h5py.Dataset), f"{path}: has no '{key}' array, only {list(file)}")
    require(stored.dtype.kind in "fiu", f"{path}: '{key}' holds {stored.dtype}, not numbers")
    # HDF5 would make up the values that a file claims and does not hold.
    held = min(stored.id.get_storage_size(), file.id.get_filesize())
    require(
        stored.is_virtual or stored.external or stored.nbytes <= _BEST_COMPRESSION * held,
        f"{path}: is damaged or unfinished: '{key}' claims the shape {stored.shape}, "
        f"but holds only {held:,} bytes",
    )
    return stored


def read_clouds(
    path: PathLike, class_count: int, points: int | None = None, parts: bool = False
) -> Batch:
    """Read a file of clouds.

    Args:
        path: the file.
        class_count: labels must lie below it.
        points: keep at most so many of each cloud, the first. None keeps all.
        parts: whether to read `pid` too. Its range is not checked.

    Returns:
        (n, P, 3 + C) float32 `points`, (n,) int64 `label`, (n, P) int64 `part` if asked for, and
        the declarations and declared keys that `write_clouds` was given.
    """
    with _opened(path) as file:
        data, label = _numbers(file, "data", path), _numbers(file, "label", path)
        # In a stranger's file, a last axis of another length is more likely one of points.
        written_here = any(name.startswith("adaptpoint_") for name in file.attrs)
        channels = data.shape[2] if data.ndim == 3 else 0
        require(
            data.size and (channels == 3 or (channels > 3 and written_here)),
            f"{path}: 'data' has shape {data.shape}, not (clouds, points, 3)",
        )
        require(
            label.shape in ((len(data),), (len(data), 1)),
            f"{path}: 'label' has shape {label.shape}, but there are {len(data)} clouds",
        )
        ids = _numbers(file, "pid", path)[()] if parts else None
        if ids is not None and ids.shape != data.shape[:2]:
            raise InputError(f"{path}: 'pid' has shape {ids.shape}, but 'data' has {data.shape}")
        declared = declarations(json.loads(file.attrs.get(_LAYOUT, "{}")))
        further = {
            key: torch.from_numpy(values[:, :points])
            for key, values in file.get("point_keys", {}).items()
            if key in declared.get("point_keys", ())
        }
        with np.errstate(over="ignore"):
            xyz, labels = data[()].astype(np.float32, copy=False), label[()].reshape(-1)

    check_clouds(path, xyz, labels, class_count)
    xyz = np.ascontiguousarray(xyz[:, :points])
    clouds = {"points": torch.from_numpy(xyz), "label": torch.from_numpy(labels.astype(np.int64))}
    if ids is not None:
        clouds["part"] = torch.from_numpy(np.nan_to_num(ids[:, :points], nan=-1).astype(np.int64))
    return clouds | further | declared


def read_normals(path: PathLike, points: int | None = None) -> torch.Tensor:
    """The (n, P, 3) float32 `normal` array beside `data`, cut to the first `points` of a cloud."""
    with _opened(path) as file:
        data, normal = _numbers(file, "data", path), _numbers(file, "normal", path)
        require(
            normal.shape == data.shape,
            f"{path}: 'normal' has shape {normal.shape}, but 'data' has {data.shape}",
        )
        normals = normal[:, :points].astype(np.float32)
    return torch.nn.functional.normalize(torch.from_numpy(normals).nan_to_num(0, 0, 0), dim=2)


def check_clouds(path: PathLike, xyz: Any, labels: Any, class_count: int) -> None:
    """Name the first of (n, P, 3) clouds that is not finite, or whose label is out of range."""
    broken = np.flatnonzero(~np.isfinite(xyz).reshape(len(xyz), -1).all(1))
    if len(broken):
        raise InputError(f"{path}: cloud {broken[0]} has NaN or infinite coordinates")
    stray = np.flatnonzero(~np.isin(labels, np.arange(class_count)))
    if len(stray):
        raise InputError(
            f"{path}: cloud {stray[0]} has label {labels[stray[0]]}, "
            f"out of the range 0 to {class_count - 1}"
        )


def read_attributes(path: PathLike) -> dict[str, Any]:
    """The file's own attributes, as plain Python values."""
    with _opened(path) as file:
        return {key: np.asarray(value).tolist() for key, value in file.attrs.items()}


def write_clouds(path: PathLike, clouds: Batch, attributes: Mapping[str, Any]) -> None:
    """Write a file that `read_clouds` reads back whole. It appears only once it is complete.

    Args:
        path: the file.
        clouds: (n, P, 3 + C) `points`, (n,) `label`, any `part`, declarations and declared keys.
        attributes: HDF5 attributes for the file.
    """
    import h5py

    arrays = {"data": clouds["points"], "label": clouds["label"][:, None]}
    for key in per_point_keys(clouds)[1:]:
        arrays["pid" if key == "part" else f"point_keys/{key}"] = clouds[key]
    with replacing(path) as scratch, h5py.File(scratch, "w") as file:
        file.attrs.update(attributes)
        if declarations(clouds) or clouds["points"].shape[2] > 3:
            file.attrs[_LAYOUT] = json.dumps(declarations(clouds))
        for key, values in arrays.items():
            file.create_dataset(key, data=values.numpy(), track_times=False)
