"""Datasets that live in memory and hand out whole batches."""

import copy
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset, default_collate

from ..batch import Batch
from ..errors import require
from ..io.files import PathLike
from ..io.hdf5 import read_clouds
from ..pipelines import Steps, compose
from ..registry import FUNCTIONS

Clouds = dict[str, Tensor]  # a whole split, with the keys of a batch
WHERE_TO_GET = ". Name the dataset's folder with --data-root, or get it with `adaptpoint fetch`"


class CloudDataset(Dataset):
    """A subclass gives `name`, `classes` and `load`.

    `pipeline` runs on each sample, in the loader's workers. The shipped configs leave it empty and
    transform whole batches on the device instead; see `CloudPreprocessor`.
    """

    name: str
    classes: Sequence[str]
    parts: Mapping[str, Sequence[str]] = {}  # each class's part names, if points are labelled
    splits: Sequence[str] = ("train", "test")
    up_axis = "y"  # in the files; loaded clouds are always y-up
    unit_ball = True  # whether the stored clouds are normalised
    benchmark: str | None = None  # the official corrupted suite with these classes

    def __init__(
        self, split: str, num_points: int, pipeline: Steps = (), lazy_init: bool = False
    ) -> None:
        require(
            split in self.splits, f"split must be one of {', '.join(self.splits)}, not {split!r}"
        )
        require(num_points > 0, f"num_points must be positive, not {num_points}")
        self.split, self.num_points = split, num_points
        self.pipeline = compose(pipeline)
        self._clouds: Clouds | None = None
        if not lazy_init:
            self.full_init()

    def load(self) -> Clouds:
        raise NotImplementedError

    def read_suite_file(self, path: Path) -> Clouds:
        """Read one file of the official corrupted suite."""
        return read_clouds(path, len(self.classes), parts=bool(self.parts))

    def full_init(self) -> Clouds:
        if self._clouds is None:
            self._clouds = self.load()
        return self._clouds

    @property
    def clouds(self) -> Clouds:
        return self.full_init()

    @property
    def metainfo(self) -> dict[str, Any]:
        metainfo: dict[str, Any] = {
            "name": self.name,
            "classes": list(self.classes),
            "up_axis": self.up_axis,
            "unit_ball": self.unit_ball,
        }
        if self.parts:
            metainfo |= {"parts": self.part_names, "part_owners": self.part_owners}
        return metainfo

    @property
    def part_names(self) -> list[str]:
        """Parts are numbered through all classes."""
        return [f"{name} {part}" for name, parts in self.parts.items() for part in parts]

    @property
    def part_owners(self) -> list[int]:
        """The class that each part belongs to."""
        return [label for label, parts in enumerate(self.parts.values()) for _ in parts]

    def identify(self, clouds: Clouds, origin: str) -> str:
        """A text that is equal for sets of this dataset's clouds whose scores can be compared."""
        count, points, _ = clouds["points"].shape
        labels = zlib.crc32(clouds["label"].numpy().tobytes())
        return f"{self.name}, {count} x {points} points, labels {labels:08x}, {origin}"

    def record(self, folder: PathLike) -> None:
        """Leave in a run's folder whatever it takes to load the same data again."""

    def with_clouds(self, clouds: Clouds) -> "CloudDataset":
        """The same dataset over other clouds, such as a corrupted split."""
        other = copy.copy(self)
        other._clouds = clouds
        return other

    def __len__(self) -> int:
        return len(self.clouds["label"])

    def get_data_info(self, index: int) -> Batch:
        """A sample as it is stored."""
        return {key: values[index].clone() for key, values in self.clouds.items()}

    def __getitem__(self, index: int) -> Batch:
        # A mixing transform draws its partner from the dataset, as in mmdet3d.
        sample = self.pipeline({**self.get_data_info(index), "dataset": self})
        del sample["dataset"]
        return sample

    def __getitems__(self, indices: list[int]) -> Sequence[Batch]:
        return _Rows(self, indices)


class _Rows(Sequence[Batch]):
    """Samples that `collate_clouds` fetches in one step, and any other collation one by one."""

    def __init__(self, dataset: CloudDataset, indices: list[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: Any) -> Any:
        return self.dataset[self.indices[position]]


@FUNCTIONS.register_module()
def collate_clouds(samples: Sequence[Batch]) -> Batch:
    if not isinstance(samples, _Rows) or samples.dataset.pipeline.transforms:
        return default_collate(list(samples))
    index = torch.tensor(samples.indices)
    return {key: values.index_select(0, index) for key, values in samples.dataset.clouds.items()}


def select(clouds: Clouds, rows: Tensor | slice) -> Clouds:
    return {key: values[rows] for key, values in clouds.items()}


def numbered_files(folder: Path, stem: str) -> list[Path]:
    """`{stem}0.h5` up to the highest number found, so that a gap shows as a missing file."""
    found = [
        int(match[1])
        for path in folder.iterdir()
        if (match := re.fullmatch(rf"{stem}(\d+)\.h5", path.name))
    ]
    return [folder / f"{stem}{number}.h5" for number in range(max(found, default=-1) + 1)]


def concatenate(pieces: Sequence[Clouds], paths: Sequence[Path] = ()) -> Clouds:
    """`paths` are the files that the pieces came from, to name one that does not fit."""
    for path, piece in zip(paths, pieces, strict=False):
        found, wanted = piece["points"].shape[1], pieces[0]["points"].shape[1]
        require(
            found == wanted,
            f"{path}: has {found} points to a cloud, but {paths[0].name} has {wanted}",
        )
    return {key: torch.cat([piece[key] for piece in pieces]) for key in pieces[0]}
