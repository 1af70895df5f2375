"""Rotations, and a cloud's place and size."""

import functools

import torch
from torch import Tensor

from ..ops import without_autocast

UP = 1  # every benchmark is y-up


def unit_ball_frame(xyz: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, 1, 3) centroids of (B, N, 3) clouds, and the (B, 1, 1) radii about them."""
    rows = xyz.mT.contiguous()  # reductions along an axis of three do not vectorise
    center = rows.mean(2, keepdim=True)
    return center.mT, _radius(rows - center)


def _radius(rows: Tensor) -> Tensor:
    squared = rows.square().sum(1, keepdim=True).amax(2, keepdim=True)
    return squared.clamp_min(torch.finfo(rows.dtype).tiny).sqrt()


def normalize(xyz: Tensor) -> Tensor:
    """Centre each (B, N, 3) cloud on its centroid and scale it into the unit ball."""
    rows = xyz.mT.contiguous()
    centered = rows - rows.mean(2, keepdim=True)
    return (centered / _radius(centered)).mT.contiguous()


def height(xyz: Tensor) -> Tensor:
    """(B, N, 1): how far each point is above its cloud's lowest."""
    up = xyz[..., UP : UP + 1]
    return up - up.amin(1, keepdim=True)


def euler_rotation(angles: Tensor) -> Tensor:
    """(..., 3, 3) Rz Ry Rx for (..., 3) right-handed angles about x, y and z, in radians."""
    along, across, around = _axis_matrices(angles.device, angles.dtype)
    with without_autocast(angles):
        angles = angles[..., None, None]
        turns = along.addcmul(angles.cos(), across).addcmul(angles.sin(), around)
        about_x, about_y, about_z = turns.unbind(-3)
        return about_z @ about_y @ about_x


@functools.cache
@torch.inference_mode(False)
def _axis_matrices(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """Rodrigues' matrices for each axis: onto it, onto its plane, and a quarter turn in that."""
    axes = torch.eye(3, dtype=dtype, device=device)
    along = torch.diag_embed(axes)
    return along, axes - along, torch.linalg.cross(axes[None], axes[:, None])


def rotate(xyz: Tensor, angles: Tensor) -> Tensor:
    """p ↦ p R for (B, N, 3) row vectors, where R is the `euler_rotation` of (B, 3) angles."""
    with without_autocast(xyz):
        return xyz @ euler_rotation(angles)


def map_normals(normals: Tensor, jacobian: Tensor) -> Tensor:
    """The normals of a surface after a map. Each keeps its length, so a zero stays zero.

    Args:
        normals: (B, N, 3).
        jacobian: (B, 1 or N, 3, 3). The map takes a small step d, a row vector, to `d @ jacobian`.
    """
    # Normals go by the inverse transpose, which is the cofactors over the determinant.
    cofactors = torch.linalg.cross(jacobian.roll(-1, -2), jacobian.roll(-2, -2))
    mirrored = (jacobian[..., 0, :] * cofactors[..., 0, :]).sum(-1, keepdim=True) < 0
    mapped = (normals[..., None] * cofactors).sum(-2)
    unit = torch.nn.functional.normalize(torch.where(mirrored, -mapped, mapped), dim=-1)
    return unit * torch.linalg.vector_norm(normals, dim=-1, keepdim=True)
