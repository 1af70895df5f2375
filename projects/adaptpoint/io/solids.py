"""Watertight meshes, which have an inside."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import require
from ..geometry.solids import crossings, edge_balance
from .files import PathLike
from .scans import READERS, reading
from .surfaces import sample_surface, triangulated

MESH_KINDS = (".off", ".obj", ".stl", ".ply")


class Solid(NamedTuple):
    surface: Tensor  # (N, 3) points drawn by area
    triangles: Tensor  # (T, 3, 3)
    is_oriented: bool  # whether all of them face out, or all in

    def contains(self, places: Tensor) -> Tensor:
        """(Q,) flags for (Q, 3) float64 places."""
        counts = crossings(self.triangles, places)
        return (counts if self.is_oriented else counts % 2) != 0


def read_solid(path: PathLike) -> Solid:
    """Read a mesh of one of the `MESH_KINDS`, and refuse it unless it is watertight."""
    path = Path(path)
    with reading(path) as kind:
        table = READERS[kind](path)
        polygons, vertices = table.polygons, table.positions(None)
        require(polygons is not None and len(polygons.sizes), f"{path}: has no faces, so no inside")
        assert polygons is not None
        surface = sample_surface(path, vertices, polygons).xyz
        faces = triangulated(vertices, polygons.corners.astype("int64"), polygons.sizes)
    triangles = torch.from_numpy(vertices[faces]).double()
    open_edges, is_oriented = edge_balance(triangles)
    require(
        not open_edges,
        f"{path}: is not watertight, so it has no inside: {open_edges:,} of its edges border on a "
        "hole. Close it, or move it away",
    )
    return Solid(torch.from_numpy(surface).double(), triangles, is_oriented)
