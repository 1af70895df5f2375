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

from ..batch import (
    DECLARATIONS,
    Batch,
    check_declarations,
    concatenate_clouds,
    declarations,
    select_clouds,
)
from ..errors import InputError, require
from ..geometry.fingerprints import fingerprints
from ..io.files import PathLike
from ..io.hdf5 import read_clouds
from ..pipelines import Steps, compose
from ..registry import FUNCTIONS
from .subsets import Classes, Parts, Subset, chosen_classes, renumbered
from .training_set import Identities, TrainingSet

Clouds = Batch  # a whole split: a tensor for each key, and any declarations
WHERE_TO_GET = ". Name the dataset's folder with --data-root, or get it with `adaptpoint fetch`"
_SHAPES = re.compile(r", shapes [0-9a-f]{8}")  # the part of an identity that version 1 lacks


class CloudDataset(Dataset):
    """A subclass gives `name`, `classes` and `load`.

    Args:
        split: one of `splits`.
        num_points: the points in a cloud.
        pipeline: transforms that run on each sample, in the loader's workers. The shipped configs
            leave it empty and transform whole batches on the device; see `CloudPreprocessor`.
        lazy_init: whether to wait with `load` until the clouds are needed.
        point_keys: the further keys of `load` that hold (clouds, points, ...) values, which then
            follow their points through every transform. None keeps the class attribute.
        directions: the first channel in `points` of each 3-vector that turns with the cloud, such
            as `(3,)` for normals after xyz. None keeps the class attribute.
        classes: the names of the only classes to keep, or a number of them to draw. They and their
            parts are numbered anew, in the dataset's order. `load` still gives all.
        class_seed: draws them.
        shots: how many clouds of each class the split "train" keeps. Other splits keep all.
        shot_seed: draws them. None takes `run_seed`.
        run_seed: a run with shots sets this to its own, so each seed has other clouds.
    """

    name: str
    classes: Sequence[str]
    parts: Mapping[str, Sequence[str]] = {}  # each class's part names, if points are labelled
    splits: Sequence[str] = ("train", "test")
    up_axis = "y"  # in the files; loaded clouds are always y-up
    unit_ball = True  # whether the stored clouds are normalised
    benchmark: str | None = None  # the official corrupted suite with these classes
    is_published = False  # whether others have fixed its split
    point_keys: Sequence[str] = ()
    directions: Sequence[int] = ()
    subset: Subset | None = None
    loads_subset = False  # whether `load` and `parts` keep to the subset by themselves

    def __init__(
        self,
        split: str,
        num_points: int,
        pipeline: Steps = (),
        lazy_init: bool = False,
        point_keys: Sequence[str] | None = None,
        directions: Sequence[int] | None = None,
        classes: Classes = None,
        class_seed: int = 0,
        shots: int | None = None,
        shot_seed: int | None = None,
        run_seed: int = 0,
    ) -> None:
        require(
            split in self.splits, f"split must be one of {', '.join(self.splits)}, not {split!r}"
        )
        require(num_points > 0, f"num_points must be positive, not {num_points}")
        self.split, self.num_points = split, num_points
        if point_keys is not None:
            self.point_keys = point_keys
        if directions is not None:
            self.directions = directions
        self.pipeline = compose(pipeline)
        self._clouds: Clouds | None = None
        shots = shots if split == "train" else None
        if classes is not None or shots is not None:
            kept = chosen_classes(classes, self.classes, class_seed, self.name)
            seed = run_seed if shot_seed is None else shot_seed
            self._keep(Subset(self.name, list(self.classes), kept, shots, seed))
        if not lazy_init:
            self.full_init()

    def _keep(self, subset: Subset) -> None:
        self.subset, self.name = subset, subset.title
        self._every_part: Parts = {} if self.loads_subset else self.parts
        self._number_by(subset.classes)
        if subset.drops_classes:
            self.benchmark = None  # its published baseline is that of all classes

    def _number_by(self, classes: Sequence[str]) -> None:
        self.classes, self._clouds = list(classes), None
        if self._every_part:
            self.parts = {name: self._every_part[name] for name in classes}

    @property
    def whole(self) -> "CloudDataset":
        """The dataset whose classes the files have: this one, or that of which it is a subset."""
        if self.subset is None or self.loads_subset:
            return self
        whole = copy.copy(self)
        whole.name, whole.subset = self.subset.name, None
        whole._number_by(self.subset.every_class)
        return whole

    def rows_kept(self, clouds: Clouds, classes: Sequence[str]) -> list[int]:
        """Which clouds belong to the subset. `classes` are the names of their labels."""
        names = [classes[label] for label in clouds["label"].tolist()]
        return list(range(len(names))) if self.subset is None else self.subset.rows(names)

    def narrowed(self, clouds: Clouds, classes: Sequence[str]) -> Clouds:
        """Those clouds, with this dataset's numbering."""
        if self.subset is None:
            return clouds
        rows = self.rows_kept(clouds, classes)
        return renumbered(clouds, rows, classes, self.classes, self._every_part)

    def load(self) -> Clouds:
        raise NotImplementedError

    def read_suite_file(self, path: Path) -> Clouds:
        """Read one file of the official corrupted suite."""
        return read_clouds(path, len(self.classes), parts=bool(self.parts))

    def full_init(self) -> Clouds:
        if self._clouds is None:
            whole = self.whole
            clouds = self._with_declarations(whole.load())
            self._clouds = clouds if whole is self else self.narrowed(clouds, whole.classes)
        return self._clouds

    @property
    def declarations(self) -> Batch:
        """Those of `point_keys` and `directions` that are not empty."""
        return declarations({"point_keys": self.point_keys, "directions": self.directions})

    def _with_declarations(self, clouds: Clouds) -> Clouds:
        clouds = clouds | self.declarations
        check_declarations(clouds, self.name)
        return clouds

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
        if self.subset is not None and self.subset.shots:
            metainfo["shots"] = self.subset.shots
        for name, entries in declarations(self._clouds or self.declarations).items():
            metainfo[name] = list(entries)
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
        # Rounded sums, so that the last bits of another machine's arithmetic do not show.
        weights = torch.linspace(1, 2, count, dtype=torch.float64)
        sums = weights @ fingerprints(clouds["points"][..., :3])[:, 1:].double()
        shapes = zlib.crc32(sums.mul(100).round().long().numpy().tobytes())
        digests = f"labels {labels:08x}, shapes {shapes:08x}"
        return f"{self.name}, {count} x {points} points, {digests}, {origin}"

    @property
    def place(self) -> str:
        """Where the clouds are, for messages."""
        return str(getattr(self, "data_root", self.name))

    @property
    def is_published_test_set(self) -> bool:
        return self.is_published and self.split == "test"

    def real_point_counts(self) -> list[int]:
        """For each cloud, how many of its first points are its own. The rest only repeat them."""
        return [self.clouds["points"].shape[1]] * len(self)

    def identities(self) -> Identities:
        """Who the clouds are."""
        names = [f"{self.split} cloud {row}" for row in range(len(self))]
        return Identities(names, fingerprints(self.clouds["points"][..., :3])[:, None])

    def as_training_set(self) -> TrainingSet:
        """What a checkpoint keeps of this dataset, once it has been trained on."""
        return TrainingSet(self.name, list(self.classes), self.identities().prints.flatten(0, 1))

    def check_classes(self, trained: TrainingSet) -> None:
        """Refuse a model whose classes are not these, in this order."""
        if list(self.classes) != list(trained.classes):
            odd = [name for name in self.classes if name not in trained.classes]
            example = f", such as {odd[0]!r}" if odd else ""
            raise InputError(
                f"{self.name} has other classes{example} than the {len(trained.classes)} that the "
                f"model was trained on, from {trained.name}"
            )

    def for_model(self, trained: TrainingSet) -> "CloudDataset":
        """The clouds to score a model on, with its numbering of the classes."""
        subset, scored = self.subset, self
        if subset and {*subset.classes} < {*trained.classes} <= {*subset.every_class}:
            scored = copy.copy(self)  # the model still chooses among all of its classes
            scored._number_by(trained.classes)
            scored.name = f"{self.name}, among {len(trained.classes)} classes"
        scored.check_classes(trained)
        return scored

    def record(self, folder: PathLike) -> None:
        """Leave in a run's folder whatever it takes to load the same data again."""

    def with_clouds(self, clouds: Clouds) -> "CloudDataset":
        """The same dataset over other clouds, such as a corrupted split."""
        other = copy.copy(self)
        other._clouds = self._with_declarations(clouds)
        return other

    def __len__(self) -> int:
        return len(self.clouds["label"])

    def get_data_info(self, index: int) -> Batch:
        """A sample as it is stored."""
        stored = {key: values for key, values in self.clouds.items() if key not in DECLARATIONS}
        sample = {key: values[index].clone() for key, values in stored.items()}
        return sample | declarations(self.clouds)

    def __getitem__(self, index: int) -> Batch:
        # A mixing transform draws its partner from the dataset, as in mmdet3d.
        sample = self.pipeline({**self.get_data_info(index), "dataset": self})
        del sample["dataset"]
        return sample

    def __getitems__(self, indices: list[int]) -> Sequence[Batch]:
        return _Rows(self, indices)


def are_comparable(identity: str, other: str) -> bool:
    """Whether two of `identify`'s texts name one set. Format version 1 did not hash the shapes."""
    return identity in (other, _SHAPES.sub("", other)) or _SHAPES.sub("", identity) == other


class _Rows(Sequence[Batch]):
    """Samples that `collate_clouds` fetches in one step, and any other collation one by one."""

    def __init__(self, dataset: CloudDataset, indices: list[int]) -> None:
        self.dataset, self.indices = dataset, indices
        self._fetched: list[Batch] = []

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: Any) -> Any:
        # torch's collation goes over the samples once for each key, and a pipeline is random.
        if not self._fetched:
            self._fetched = [self.dataset[index] for index in self.indices]
        return self._fetched[position]


@FUNCTIONS.register_module()
def collate_clouds(samples: Sequence[Batch]) -> Batch:
    """Stack samples into a batch, which declares what they declare."""
    if isinstance(samples, _Rows) and not samples.dataset.pipeline.transforms:
        return select_clouds(samples.dataset.clouds, samples.indices)
    fetched = list(samples)
    return default_collate(fetched) | declarations(fetched[0])


def select(clouds: Clouds, rows: Tensor | slice) -> Clouds:
    return select_clouds(clouds, rows)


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
    return concatenate_clouds(pieces)
