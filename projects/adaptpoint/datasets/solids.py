"""Shapes with an inside, from which an occupancy network learns.

Besides `points`, a shape has `queries`, (Q, 3) places, and `inside`, a flag for each. Half of the
places are spread through a cube around the shape, and half lie near its surface, without which thin
parts would have none.
"""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import require
from ..geometry.draws import Draws, derived_seed
from ..geometry.frames import unit_ball_frame
from ..geometry.scans import check_up_axis, y_up
from ..io.files import existing_folder
from ..io.scans import scan_files
from ..io.solids import MESH_KINDS, read_solid
from ..io.surfaces import SURFACE_POINTS
from ..progress import tracked
from ..registry import DATASETS
from .base import CloudDataset, Clouds, concatenate
from .synthetic import SyntheticShapes

# Both in lengths of a shape's longest side.
_CUBE, _NEAR = 1.2, 0.025


def _queried(
    surface: Tensor, contains: Callable[[Tensor], Tensor], count: int, seed: int
) -> Clouds:
    """A batch of one shape in the unit ball, from (N, 3) float64 points on it."""
    draws = Draws(surface, torch.Generator().manual_seed(seed))
    low, high = surface.aminmax(dim=0)
    side, near = (high - low).max(), count // 2
    around = (low + high) / 2 + side * draws.within(count - near, 3, limit=_CUBE / 2)
    close = surface[draws.integers(near, below=len(surface))]
    places = torch.cat([around, close + side * draws.normal(near, 3, deviation=_NEAR)])
    center, radius = unit_ball_frame(surface[None])
    return {
        "points": ((surface - center) / radius).float(),
        "queries": ((places - center) / radius).float(),
        "inside": contains(places)[None],
    }


@DATASETS.register_module()
class SyntheticSolids(SyntheticShapes):
    """The built-in shapes, with a thin skin that gives their sheets an inside too.

    Args:
        queries: How many places of each shape are marked as inside or outside.
        **options: Those of `SyntheticShapes`.
    """

    def __init__(self, queries: int = 4096, **options: Any) -> None:
        require(queries > 0, f"queries must be positive, not {queries}")
        self.queries = queries
        super().__init__(**options)

    @property
    def metainfo(self) -> dict[str, Any]:
        return super().metainfo | {"has_insides": True}

    def load(self) -> Clouds:
        rows = range(self.per_class * len(self.classes))
        labels = torch.tensor(rows) % len(self.classes)
        return concatenate([self._solid(row) for row in rows]) | {"label": labels}

    def _solid(self, index: int) -> Clouds:
        xyz, _, surfaces = self.draw(index)

        def contains(places: Tensor) -> Tensor:
            return torch.from_numpy(np.any([s.contains(places.numpy()) for s in surfaces], 0))

        seed = derived_seed(self.seed, self.split == "test", index)
        return _queried(torch.from_numpy(xyz), contains, self.queries, seed)


@DATASETS.register_module()
class MeshFolder(CloudDataset):
    """Watertight OFF, OBJ, STL and PLY meshes, at any depth of a folder. They need no classes.

    Args:
        data_root: The folder. Meshes under any `test` folder in it are the test set.
        split: "train" or "test".
        num_points: The points drawn on each surface, at most 8,192.
        queries: How many places of each shape are marked as inside or outside.
        up_axis: The files'.
        test_share: The share of the meshes that is held out, by name, if no folder says which.
        **options: Those of `CloudDataset`.
    """

    classes = ("solid",)

    def __init__(
        self,
        data_root: str,
        split: str,
        num_points: int = 2048,
        queries: int = 8192,
        up_axis: str = "z",
        test_share: float = 0.1,
        **options: Any,
    ) -> None:
        check_up_axis(up_axis)
        require(
            queries > 0 and 0 < test_share < 1 and num_points <= SURFACE_POINTS,
            f"MeshFolder needs queries > 0, 0 < test_share < 1 and num_points <= {SURFACE_POINTS}",
        )
        self.data_root, self.name = Path(data_root), f"meshes in {Path(data_root).resolve().name}"
        self.queries, self.up_axis, self.test_share = queries, up_axis, test_share
        super().__init__(split, num_points, **options)

    @property
    def metainfo(self) -> dict[str, Any]:
        return super().metainfo | {"has_insides": True}

    def load(self) -> Clouds:
        names = self._names()
        shapes = concatenate([self._solid(name) for name in tracked(names, "Reading meshes")])
        upright = {key: y_up(shapes[key], self.up_axis) for key in ("points", "queries")}
        return shapes | upright | {"label": torch.zeros(len(names), dtype=torch.long)}

    def _solid(self, name: Path) -> Clouds:
        solid = read_solid(self.data_root / name)
        return _queried(solid.surface[: self.num_points], solid.contains, self.queries, _hash(name))

    def _names(self) -> list[Path]:
        root = existing_folder(self.data_root, ". Name the meshes' folder with --data-root")
        meshes = (path for path in scan_files(root) if path.suffix.lower() in MESH_KINDS)
        names = [path.relative_to(root) for path in meshes]
        tested = {name for name in names if "test" in map(str.lower, name.parent.parts)}
        tested = tested or set(sorted(names, key=_hash)[: math.ceil(self.test_share * len(names))])
        require(
            len(tested) < len(names),
            f"{root}: needs meshes ({' '.join(MESH_KINDS)}) both to train and to test on, "
            f"but has {len(names) - len(tested)} and {len(tested)}",
        )
        return [name for name in names if (name in tested) == (self.split == "test")]


def _hash(name: Path) -> int:
    return zlib.crc32(ascii(name.as_posix()).encode())
