"""Meshes and PLY clouds, through trimesh."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import require
from ..geometry.scans import grid_steps, scattered_keys
from .text import Array

_SURFACE_POINTS = 8192


def read_mesh_or_ply(path: Path) -> Array:
    import trimesh

    with path.open("rb") as file:  # given no path, trimesh opens no material or texture files
        loaded: Any = trimesh.load(
            file, path.suffix.lower()[1:], process=False, skip_materials=True, resolver={}
        )
    parts = list(loaded.geometry.values()) if isinstance(loaded, trimesh.Scene) else [loaded]
    for part in parts:
        _check_ply_counts(path, part)
    triangles = [part.triangles for part in parts if len(getattr(part, "faces", ()))]
    if triangles:
        return _sample_surface(path, np.concatenate(triangles))
    require(parts, f"{path}: has no points or faces")
    return np.concatenate([part.vertices for part in parts])


def _check_ply_counts(path: Path, part: Any) -> None:
    """trimesh accepts a text PLY that ends early."""
    for name, found in (("vertex", len(part.vertices)), ("face", len(getattr(part, "faces", ())))):
        declared = part.metadata.get("_ply_raw", {}).get(name, {}).get("length", 0)
        require(
            found >= declared, f"{path}: is truncated: it has {found} of {declared} {name} rows"
        )


def _sample_surface(path: Path, triangles: Array) -> Array:
    """The same points whatever the order of the faces and of their corners."""
    import trimesh

    require(np.isfinite(triangles).all(), f"{path}: has NaN or infinite vertices")
    keys = (
        scattered_keys(grid_steps(torch.from_numpy(triangles.reshape(1, -1, 3)))[0])
        .numpy()
        .reshape(-1, 3)
    )
    corners = keys.argsort(1)
    faces = corners + 3 * np.arange(len(keys))[:, None]
    mesh = trimesh.Trimesh(
        triangles.reshape(-1, 3), faces[np.lexsort(np.sort(keys, 1).T)], process=False
    )
    require(mesh.area > 0, f"{path}: its faces have no area")
    return trimesh.sample.sample_surface(mesh, _SURFACE_POINTS, seed=0)[0]
