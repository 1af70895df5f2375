"""ModelNet40-C (Sun et al. 2022): fifteen corruptions, in NumPy files."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..batch import per_point_keys
from ..errors import InputError, require
from ..geometry.sensor_corruptions import SENSOR_CORRUPTIONS
from ..io.files import existing_file, replacing
from ..io.hdf5 import check_clouds
from ..registry import CORRUPTIONS, SUITES
from .base import CloudDataset, Clouds
from .suite_kinds import CLEAN, Mark, Split, SuiteKind

for _name, _function in SENSOR_CORRUPTIONS.items():
    CORRUPTIONS.register_module(_name, module=_function)

_LABELS = "label.npy"
_NAMES = tuple(SENSOR_CORRUPTIONS)


@SUITES.register_module("modelnet40_c")
class ModelNet40C(SuiteKind):
    """`data_original.npy`, `data_<corruption>_<1..5>.npy` and `label.npy`.

    A generated file has its mark after its array, where NumPy does not look.
    """

    corruptions = _NAMES
    groups = {"density": _NAMES[:5], "noise": _NAMES[5:10], "transformation": _NAMES[10:]}

    def file_name(self, split: Split) -> str:
        return (
            "data_original.npy"
            if split == CLEAN
            else f"data_{split.corruption}_{split.severity}.npy"
        )

    def read_mark(self, path: Path) -> Mark:
        array = _mapped(path)
        with path.open("rb") as file:
            file.seek(array.offset + array.nbytes)
            try:
                return json.loads(file.read() or "{}")
            except ValueError:
                raise InputError(f"{path}: is damaged after its array") from None

    def read(self, path: Path, dataset: CloudDataset, is_official: bool) -> Clouds:
        data, labels = _mapped(path), _mapped(path.with_name(_LABELS))
        require(
            data.ndim == 3 and data.size and (data.shape[2] == 3 or not is_official),
            f"{path}: has shape {data.shape}, not (clouds, points, 3)",
        )
        require(
            labels.shape in ((len(data),), (len(data), 1)),
            f"{path}: has {len(data)} clouds, but {_LABELS} has shape {labels.shape}",
        )
        xyz, classes = np.array(data, np.float32), np.array(labels).reshape(-1)
        check_clouds(path, xyz, classes, len(dataset.classes))
        clouds = {
            "points": torch.from_numpy(xyz),
            "label": torch.from_numpy(classes.astype(np.int64)),
        }
        for key in [*(["part"] if dataset.parts else ()), *dataset.point_keys]:
            clouds[key] = torch.from_numpy(np.array(_mapped(_beside(path, key))))
        return clouds

    def write(self, path: Path, clouds: Clouds, mark: Mark) -> None:
        for key in per_point_keys(clouds)[1:]:
            _save(_beside(path, key), clouds[key])
        _save(path.with_name(_LABELS), clouds["label"][:, None])
        _save(path, clouds["points"], json.dumps(mark))


def _beside(path: Path, key: str) -> Path:
    """The file of a split's per-point labels, which the official suite does not have."""
    return path.with_name(path.name.replace("data", key, 1))


def _mapped(path: Path) -> Any:
    """Mapped, so that a header which claims more than the file holds costs no memory."""
    try:
        array = np.lib.format.open_memmap(existing_file(path), "r")
    except InputError:
        raise
    except Exception as error:  # NumPy's header parser fails in several ways
        raise InputError(f"{path}: is truncated, damaged or not a NumPy array ({error})") from None
    require(array.dtype.kind in "fiub", f"{path}: holds {array.dtype}, not numbers")
    return array


def _save(path: Path, values: torch.Tensor, mark: str = "") -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.save(file, values.numpy())
        file.write(mark.encode())
