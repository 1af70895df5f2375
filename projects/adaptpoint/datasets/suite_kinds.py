"""Which corruptions make up a suite, and how its files are laid out."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import require
from ..geometry.corruptions import CORRUPTIONS as POINTCLOUD_C
from ..geometry.corruptions import SEVERITIES
from ..io.hdf5 import read_attributes, read_clouds, write_clouds
from ..registry import CORRUPTIONS, SUITES
from .base import CloudDataset, Clouds

DEFAULT_SUITE = "pointcloud_c"
Mark = dict[str, Any]  # what a generated file says about itself; empty for an official one
_MARK = "adaptpoint_suite"


class Split(NamedTuple):
    corruption: str
    severity: int = 0

    def __str__(self) -> str:
        return f"{self.corruption} {self.severity}" if self.severity else self.corruption


CLEAN = Split("clean")


class SuiteKind:
    """A list of registered corruptions, each at five severities, in ModelNet-C's file layout.

    A subclass sets `corruptions`, and is registered in `SUITES` under the name that `--suite`
    takes. One with a layout of its own overrides the four methods on files.

    Attributes:
        corruptions: Their names in `CORRUPTIONS`, in the order of the tables.
        groups: For a benchmark that reports error rates, the corruptions of each group.
    """

    name: str
    corruptions: Sequence[str]
    groups: Mapping[str, Sequence[str]] = {}

    @property
    def splits(self) -> list[Split]:
        return [CLEAN, *(Split(name, level) for name in self.corruptions for level in SEVERITIES)]

    def file_name(self, split: Split) -> str:
        return f"{split.corruption}_{split.severity - 1}.h5" if split.severity else "clean.h5"

    def read_mark(self, path: Path) -> Mark:
        return json.loads(read_attributes(path).get(_MARK, "{}"))

    def read(self, path: Path, dataset: CloudDataset, is_official: bool) -> Clouds:
        if is_official:
            return dataset.read_suite_file(path)
        return read_clouds(path, len(dataset.classes), parts=bool(dataset.parts))

    def write(self, path: Path, clouds: Clouds, mark: Mark) -> None:
        write_clouds(path, clouds, {_MARK: json.dumps(mark)})


@SUITES.register_module(DEFAULT_SUITE)
class PointCloudC(SuiteKind):
    """The seven corruptions of ModelNet-C, ScanObjectNN-C and ShapeNet-C (Ren et al. 2022)."""

    corruptions = tuple(POINTCLOUD_C)


def suite_kind(name: str | Sequence[str] = DEFAULT_SUITE) -> SuiteKind:
    """A registered suite, or one made of corruptions, named in a list or with commas."""
    names = [part.strip() for part in name.split(",")] if isinstance(name, str) else list(name)
    SUITES.import_from_location()
    if len(names) == 1 and names[0] in SUITES.module_dict:
        kind = SUITES.module_dict[names[0]]()
    else:
        kind = SuiteKind()
        kind.corruptions = names = list(dict.fromkeys(names))
    kind.name = ",".join(names)
    for corruption in kind.corruptions:
        require(
            corruption in CORRUPTIONS.module_dict,
            f"{corruption!r} is no suite ({', '.join(SUITES.module_dict)}) "
            f"and no corruption ({', '.join(CORRUPTIONS.module_dict)})",
        )
    return kind
