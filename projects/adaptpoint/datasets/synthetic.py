from typing import Any

import numpy as np
import torch

from ..errors import require
from ..geometry.frames import normalize
from ..registry import DATASETS
from .base import CloudDataset, Clouds
from .shapes import PARTS, SHAPES
from .surfaces import Array, Surface


@DATASETS.register_module()
class SyntheticShapes(CloudDataset):
    """Built-in procedural objects with part labels, for the demo and for tests.

    Args:
        split: "train" or "test". The two share no shape.
        per_class: The shapes of each of the ten classes.
        num_points: The points in a cloud.
        seed: With the split and its index, all that a shape depends on.
        **options: Those of `CloudDataset`.
    """

    name = "built-in shapes"
    classes = tuple(SHAPES)
    parts = PARTS

    def __init__(
        self, split: str, per_class: int, num_points: int = 1024, seed: int = 0, **options: Any
    ) -> None:
        require(per_class > 0, f"per_class must be positive, not {per_class}")
        self.per_class, self.seed = per_class, seed
        super().__init__(split, num_points, **options)

    def load(self) -> Clouds:
        count = self.per_class * len(self.classes)
        xyz, parts, _ = zip(*map(self.draw, range(count)), strict=True)
        return {
            "points": normalize(torch.from_numpy(np.stack(xyz))).float(),
            "label": torch.arange(count) % len(self.classes),
            "part": torch.from_numpy(np.stack(parts)).long(),
        }

    def draw(self, index: int) -> tuple[Array, Array, list[Surface]]:
        """A shape's (N, 3) points, their (N,) parts, and the surfaces that they lie on."""
        rng = np.random.default_rng([self.seed, self.split == "test", index])
        name, heading = self.classes[index % len(self.classes)], rng.uniform(-0.3, 0.3)
        pieces = [
            (self.part_names.index(f"{name} {part}"), surface.turned("y", heading))
            for part, surfaces in SHAPES[name](rng.uniform).items()
            for surface in surfaces
        ]
        areas = np.array([surface.area for _, surface in pieces])
        counts = rng.multinomial(self.num_points, areas / areas.sum())
        xyz = [surface.sample(rng, n) for (_, surface), n in zip(pieces, counts, strict=True)]
        order = rng.permutation(self.num_points)
        parts = np.repeat([part for part, _ in pieces], counts)
        return np.concatenate(xyz)[order], parts[order], [surface for _, surface in pieces]
