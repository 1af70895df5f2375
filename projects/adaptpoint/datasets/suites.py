"""Corrupted test suites: a clean split, and seven corruptions at five severities."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..batch import with_new_points, xyz_of
from ..errors import InputError, require
from ..geometry.corruptions import CORRUPTIONS, SEVERITIES, corrupt
from ..geometry.draws import derived_seed
from ..io.files import PathLike, existing_folder
from ..io.hdf5 import read_attributes, read_clouds, write_clouds
from .base import CloudDataset, Clouds, concatenate, select

FORMAT_VERSION = 1
_MARK = "adaptpoint_suite"
_CLOUDS_AT_ONCE = 128  # part of the format: it decides which draws a cloud gets


class Split(NamedTuple):
    corruption: str
    severity: int = 0

    @property
    def file_name(self) -> str:
        return f"{self.corruption}_{self.severity - 1}.h5" if self.severity else "clean.h5"

    def __str__(self) -> str:
        return f"{self.corruption} {self.severity}" if self.severity else self.corruption


CLEAN = Split("clean")
SPLITS = (CLEAN, *(Split(name, severity) for name in CORRUPTIONS for severity in SEVERITIES))


class Suite:
    """Gives one split at a time. `seed` is None for an official suite."""

    def __init__(self, dataset: CloudDataset, clean: Clouds, seed: int | None) -> None:
        self.dataset, self.clean, self.seed = dataset, clean, seed

    def load(self, split: Split) -> Clouds:
        raise NotImplementedError

    @property
    def kind(self) -> str:
        return "official" if self.seed is None else "generated"

    @property
    def identity(self) -> str:
        """Equal for two suites whose scores can be compared."""
        origin = "official" if self.seed is None else f"seed {self.seed}"
        return self.dataset.identify(self.clean, origin)


class GeneratedSuite(Suite):
    """Corrupts a dataset's clouds on demand. It is not the benchmark, whose seed is unknown."""

    seed: int

    def __init__(self, dataset: CloudDataset, seed: int = 0) -> None:
        require(seed >= 0, f"the suite's seed must not be negative, but is {seed}")
        super().__init__(dataset, dataset.clouds, seed)

    def load(self, split: Split) -> Clouds:
        if split == CLEAN:
            return self.clean
        generator = torch.Generator().manual_seed(derived_seed(self.seed, SPLITS.index(split)))
        pieces = []
        for start in range(0, len(self.dataset), _CLOUDS_AT_ONCE):
            piece = select(self.clean, slice(start, start + _CLOUDS_AT_ONCE))
            corrupted = corrupt(xyz_of(piece), *split, generator, self.dataset.unit_ball)
            pieces.append(with_new_points(piece, *corrupted))
        return concatenate(pieces)

    def write(self, folder: PathLike) -> None:
        """Write the official layout.

        Every file is marked, so it never passes for an official one.
        """
        paths = [Path(folder, split.file_name) for split in SPLITS]
        mark = {
            "format_version": FORMAT_VERSION,
            "identity": self.identity,
            "seed": self.seed,
            "classes": list(self.dataset.classes),
        }
        for path in paths:
            require(
                not path.exists() or _read_mark(path) == mark,
                f"{path}: belongs to another suite; choose an empty folder",
            )
        for split, path in zip(SPLITS, paths, strict=True):
            write_clouds(path, self.load(split), {_MARK: json.dumps(mark)})


class StoredSuite(Suite):
    """A folder in the layout of ModelNet-C and ScanObjectNN-C. Every file is checked at once."""

    def __init__(self, dataset: CloudDataset, folder: PathLike) -> None:
        self.dataset, self.folder = dataset, existing_folder(folder)
        paths = [self.folder / split.file_name for split in SPLITS]
        if missing := [path for path in paths if not path.exists()]:
            raise InputError(
                f"{missing[0]}: no such file; "
                f"the suite lacks {len(missing)} of its {len(paths)} files"
            )
        self.mark = _read_mark(paths[0])
        require(
            not self.mark or self.mark["classes"] == list(dataset.classes),
            f"{paths[0]}: was generated for other classes than those of {dataset.name}",
        )
        super().__init__(dataset, self.load(CLEAN), self.mark.get("seed"))
        for split, path in zip(SPLITS[1:], paths[1:], strict=True):
            require(
                _read_mark(path) == self.mark, f"{path}: belongs to another suite than clean.h5"
            )
            found, wanted = len(self.load(split)["label"]), len(self.clean["label"])
            require(found == wanted, f"{path}: has {found} clouds, but clean.h5 has {wanted}")

    @property
    def identity(self) -> str:
        return self.mark["identity"] if self.mark else super().identity

    def load(self, split: Split) -> Clouds:
        path = self.folder / split.file_name
        if self.mark:
            return read_clouds(path, len(self.dataset.classes), parts=bool(self.dataset.parts))
        return self.dataset.read_suite_file(path)


def open_suite(dataset: CloudDataset, folder: PathLike | None, seed: int = 0) -> Suite:
    return GeneratedSuite(dataset, seed) if folder is None else StoredSuite(dataset, folder)


def _read_mark(path: Path) -> dict[str, Any]:
    mark = json.loads(read_attributes(path).get(_MARK, "{}"))
    require(
        mark.get("format_version", 0) <= FORMAT_VERSION,
        f"{path}: was written by a newer adaptpoint; upgrade to read it",
    )
    return mark
