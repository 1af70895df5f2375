from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import torch

from ..batch import with_xyz, xyz_of
from ..errors import InputError, require
from ..geometry.draws import fixed_permutation
from ..geometry.frames import normalize
from ..geometry.inputs import Inputs, checked_inputs, directions_of, width_of
from ..io.fields import unit_vectors
from ..io.files import PathLike, existing_folder, read_lines
from ..io.hdf5 import read_clouds, read_normals
from ..io.text import Array, TextTable
from ..registry import DATASETS
from .base import WHERE_TO_GET, CloudDataset, Clouds, concatenate, numbered_files, select


@DATASETS.register_module()
class ModelNet40(CloudDataset):
    """CAD models (Wu et al. 2015), from the HDF5 release or the resampled text release.

    A cloud is the first `num_points` of the stored ones. Text clouds are then normalised.

    Args:
        data_root: The folder that holds either release's files.
        split: "train" or "test".
        num_points: The points in a cloud.
        per_class: `(start, stop)` keeps that slice of each class, in a fixed random order.
        inputs: "normals" adds the stored ones, as three channels after xyz.
        **options: Those of `CloudDataset`.
    """

    name = "ModelNet40"
    classes: tuple[str, ...] = (
        *("airplane", "bathtub", "bed", "bench", "bookshelf", "bottle", "bowl", "car", "chair"),
        *("cone", "cup", "curtain", "desk", "door", "dresser", "flower_pot", "glass_box", "guitar"),
        *("keyboard", "lamp", "laptop", "mantel", "monitor", "night_stand", "person", "piano"),
        *("plant", "radio", "range_hood", "sink", "sofa", "stairs", "stool", "table", "tent"),
        *("toilet", "tv_stand", "vase", "wardrobe", "xbox"),
    )
    benchmark: str | None = "ModelNet-C"
    is_published = True

    def __init__(
        self,
        data_root: PathLike,
        split: str,
        num_points: int = 1024,
        per_class: tuple[int, int] | None = None,
        inputs: Inputs = None,
        **options: Any,
    ) -> None:
        self.inputs = checked_inputs(inputs)
        for name in self.inputs:
            require(name == "normals", f"{self.name} has no {name}; its only input is normals")
        self.directions = directions_of(self.inputs)
        self.data_root, self.per_class = Path(data_root), per_class
        if per_class is not None:
            self.name = (
                f"{self.name}, {split} shapes {per_class[0]} to {per_class[1]} of each class"
            )
        super().__init__(split, num_points, **options)

    @property
    def metainfo(self) -> dict[str, Any]:
        return super().metainfo | ({"inputs": list(self.inputs)} if self.inputs else {})

    def load(self) -> Clouds:
        clouds = self._load_all()
        if self.per_class is None:
            return clouds
        order = fixed_permutation(len(clouds["label"]), 0)
        rows = [
            order[clouds["label"][order] == n][slice(*self.per_class)]
            for n in range(len(self.classes))
        ]
        return select(clouds, torch.cat(rows))

    def _load_all(self) -> Clouds:
        root = existing_folder(self.data_root, WHERE_TO_GET)
        shape_list = root / f"modelnet{len(self.classes)}_{self.split}.txt"
        if paths := self._hdf5_files():
            return self._load_hdf5(paths)
        require(
            shape_list.exists(),
            f"{root}: has neither ply_data_{self.split}0.h5 nor {shape_list.name}{WHERE_TO_GET}",
        )
        return self._load_text(shape_list)

    def read_suite_file(self, path: Path) -> Clouds:
        clouds = read_clouds(path, len(ModelNet40.classes))
        require(
            clouds["points"].shape[2] >= width_of(self.inputs),
            f"{path}: has no normals; without --corrupted-root, a suite that has them is generated",
        )
        # ModelNet-C has all forty classes; a suite made for fewer is labelled by those already.
        if clouds["label"].max() < len(self.classes):
            return clouds
        return self._own_classes(clouds, ModelNet40.classes, path)

    def _hdf5_files(self) -> list[Path]:
        listing = self.data_root / f"{self.split}_files.txt"
        if listing.exists():  # its paths begin with the folder that the release's authors used
            names = [PureWindowsPath(line).name for line in read_lines(listing)]
            require(names, f"{listing}: lists no files")
            return [self.data_root / name for name in names]
        return numbered_files(self.data_root, f"ply_data_{self.split}")

    def _load_hdf5(self, paths: list[Path]) -> Clouds:
        names_file, stored = self.data_root / "shape_names.txt", ModelNet40.classes
        if names_file.exists():
            stored = tuple(name.lower() for name in read_lines(names_file))
            if missing := [name for name in self.classes if name not in stored]:
                raise InputError(f"{names_file}: lacks the {self.name} class {missing[0]!r}")
            if stray := [name for name in stored if name not in ModelNet40.classes]:
                raise InputError(f"{names_file}: {stray[0]!r} is not a ModelNet class")
        pieces = [read_clouds(path, len(stored), self.num_points) for path in paths]
        for path, piece in zip(paths, pieces, strict=True) if self.inputs else ():
            piece["points"] = torch.cat([piece["points"], read_normals(path, self.num_points)], 2)
        return self._own_classes(concatenate(pieces, paths), stored, self.data_root)

    def _own_classes(self, clouds: Clouds, stored: tuple[str, ...], origin: Path) -> Clouds:
        """Keep the clouds of this dataset's classes, and number them in its order."""
        numbers = [self.classes.index(name) if name in self.classes else -1 for name in stored]
        labels = torch.tensor(numbers)[clouds["label"]]
        require((labels >= 0).any(), f"{origin}: has no {self.split} cloud of a {self.name} class")
        return select({**clouds, "label": labels}, labels >= 0)

    def _load_text(self, shape_list: Path) -> Clouds:
        shapes = read_lines(shape_list)
        require(shapes, f"{shape_list}: lists no shapes")
        clouds = np.empty((len(shapes), self.num_points, width_of(self.inputs)), np.float32)
        labels = []
        for row, shape in enumerate(shapes):
            name = shape.rpartition("_")[0].lower()
            require(name in self.classes, f"{shape_list}: {shape!r} is of no {self.name} class")
            path = self.data_root / name / f"{shape.lower()}.txt"
            points = self._read_text(path)
            require(
                len(points) == self.num_points,
                f"{path}: has {len(points)} points, but num_points is {self.num_points}",
            )
            clouds[row] = points
            labels.append(self.classes.index(name))
        loaded = {"points": torch.from_numpy(clouds), "label": torch.tensor(labels)}
        return with_xyz(loaded, normalize(xyz_of(loaded)))

    def _read_text(self, path: Path) -> Array:
        table = TextTable(path, 3, self.num_points)
        if not self.inputs:
            return table.xyz()
        require(len(table.columns) == 6, f"{path}: has no normals, which are columns 4 to 6")
        return np.hstack([table.xyz(), unit_vectors(np.nan_to_num(table.numbers([3, 4, 5])))])


@DATASETS.register_module()
class ModelNet10(ModelNet40):
    """Ten of ModelNet40's classes, from the same files."""

    name = "ModelNet10"
    classes = (
        *("bathtub", "bed", "chair", "desk", "dresser"),
        *("monitor", "night_stand", "sofa", "table", "toilet"),
    )
    benchmark = None
