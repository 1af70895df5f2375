"""The benchmarks' HDF5 files: `data` (n, P, 3), `label` (n,) or (n, 1), and `pid` (n, P)."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, require
from .files import PathLike, existing_file, replacing


@contextmanager
def _opened(path: PathLike) -> Iterator[h5py.File]:
    try:
        with h5py.File(existing_file(path), "r") as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{path}: is truncated, damaged or not an HDF5 file ({error})") from None


def _numbers(file: h5py.File, key: str, path: PathLike) -> h5py.Dataset:
    stored = file.get(key)
    require(isinstance(stored, h5py.Dataset), f"{path}: has no '{key}' array, only {list(file)}")
    require(stored.dtype.kind in "fiu", f"{path}: '{key}' holds {stored.dtype}, not numbers")
    return stored


def read_clouds(
    path: PathLike, class_count: int, points: int | None = None, parts: bool = False
) -> dict[str, Tensor]:
    """Read float32 `points` and int64 `label`, keeping at most the first `points` of each cloud.

    With `parts`, also read int64 `part`, whose range is not checked.
    """
    with _opened(path) as file:
        data, label = _numbers(file, "data", path), _numbers(file, "label", path)
        require(
            data.ndim == 3 and data.shape[2] == 3 and data.size,
            f"{path}: 'data' has shape {data.shape}, not (clouds, points, 3)",
        )
        require(
            label.shape in ((len(data),), (len(data), 1)),
            f"{path}: 'label' has shape {label.shape}, but there are {len(data)} clouds",
        )
        ids = _numbers(file, "pid", path)[()] if parts else None
        if ids is not None and ids.shape != data.shape[:2]:
            raise InputError(f"{path}: 'pid' has shape {ids.shape}, but 'data' has {data.shape}")
        with np.errstate(over="ignore"):
            xyz, labels = data[()].astype(np.float32, copy=False), label[()].reshape(-1)

    broken = np.flatnonzero(~np.isfinite(xyz).reshape(len(xyz), -1).all(1))
    if len(broken):
        raise InputError(f"{path}: cloud {broken[0]} has NaN or infinite coordinates")
    stray = np.flatnonzero(~np.isin(labels, np.arange(class_count)))
    if len(stray):
        raise InputError(
            f"{path}: cloud {stray[0]} has label {labels[stray[0]]}, "
            f"out of the range 0 to {class_count - 1}"
        )
    xyz = np.ascontiguousarray(xyz[:, :points])
    clouds = {"points": torch.from_numpy(xyz), "label": torch.from_numpy(labels.astype(np.int64))}
    if ids is not None:
        clouds["part"] = torch.from_numpy(np.nan_to_num(ids[:, :points], nan=-1).astype(np.int64))
    return clouds


def read_attributes(path: PathLike) -> dict[str, Any]:
    with _opened(path) as file:
        return {key: np.asarray(value).tolist() for key, value in file.attrs.items()}


def write_clouds(
    path: PathLike, clouds: Mapping[str, Tensor], attributes: Mapping[str, Any]
) -> None:
    arrays = {
        "data": clouds["points"],
        "label": clouds["label"][:, None],
        "pid": clouds.get("part"),
    }
    with replacing(path) as scratch, h5py.File(scratch, "w") as file:
        file.attrs.update(attributes)
        for key, values in arrays.items():
            if values is not None:
                file.create_dataset(key, data=values.numpy(), track_times=False)
