"""From a mesh to points on its surface."""

from typing import NamedTuple

import numpy as np

from ..errors import require
from .fields import unit_vectors
from .tables import Array, Polygons

SURFACE_POINTS = 8192


class SurfacePoints(NamedTuple):
    xyz: Array  # (SURFACE_POINTS, 3)
    normals: Array  # of their faces, by the right-hand rule
    vertices: Array  # (SURFACE_POINTS,): the nearest corner of each point's triangle


def sample_surface(origin: object, vertices: Array, polygons: Polygons) -> SurfacePoints:
    """Points drawn by area: the same whatever the order of the triangles and of their corners."""
    import torch
    import trimesh

    from ..geometry.scans import grid_steps, scattered_keys

    corners = polygons.corners
    require(
        ((corners >= 0) & (corners < len(vertices))).all(),
        f"{origin}: a face names a vertex that is not among its {len(vertices)}",
    )
    corners = corners.astype(np.int64)
    require(np.isfinite(vertices[corners]).all(), f"{origin}: has NaN or infinite vertices")
    faces = triangulated(vertices, corners, polygons.sizes)
    require(len(faces), f"{origin}: its faces have no area")

    steps = grid_steps(torch.from_numpy(vertices[faces].reshape(1, -1, 3)))[0]
    keys = scattered_keys(steps).numpy().reshape(-1, 3)
    order = np.lexsort(np.sort(keys, 1).T)
    ordered = np.take_along_axis(faces, keys.argsort(1), 1)[order]
    mesh = trimesh.Trimesh(vertices, ordered, process=False)
    require(mesh.area > 0, f"{origin}: its faces have no area")
    xyz, drawn = trimesh.sample.sample_surface(mesh, SURFACE_POINTS, seed=0)[:2]

    faces = faces[order[drawn]]
    a, b, c = vertices[faces.T]
    nearest = np.linalg.norm(vertices[faces] - xyz[:, None], axis=2).argmin(1)
    return SurfacePoints(
        np.asarray(xyz), unit_vectors(np.cross(b - a, c - a)), faces[np.arange(len(faces)), nearest]
    )


def triangulated(vertices: Array, corners: Array, sizes: Array) -> Array:
    """(T, 3) vertex numbers. Faces of one size are handled together."""
    starts, triangles = np.cumsum(sizes) - sizes, [np.empty((0, 3), np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        faces = corners[starts[sizes == size, None] + np.arange(size)]
        fans = faces[:, [[0, n, n + 1] for n in range(1, size - 1)]]
        if size > 3:
            # A fan covers its polygon exactly unless some of its triangles face backward.
            a, b, c = (vertices[fans[..., corner]] for corner in range(3))
            normals = np.cross(b - a, c - a)
            facing = normals.sum(1)
            folded = (np.einsum("ftk,fk->ft", normals, facing) < 0).any(1)
            triangles += [
                _clipped(vertices, face, normal)
                for face, normal in zip(faces[folded], facing[folded], strict=True)
            ]
            fans = fans[~folded]
        triangles.append(fans.reshape(-1, 3))
    return np.concatenate(triangles)


def _clipped(vertices: Array, face: Array, normal: Array) -> Array:
    """The triangles of a concave polygon, by ear clipping in the plane that it faces most."""
    import mapbox_earcut

    flat = np.delete(vertices[face] - vertices[face[0]], np.abs(normal).argmax(), 1)
    ring_ends = np.array([len(face)], np.uint32)
    ears = mapbox_earcut.triangulate_float64(np.ascontiguousarray(flat), ring_ends)
    triangles = face[ears.reshape(-1, 3)]
    a, b, c = vertices[triangles.T]
    is_reversed = np.cross(b - a, c - a) @ normal < 0
    return np.where(is_reversed[:, None], triangles[:, ::-1], triangles)
