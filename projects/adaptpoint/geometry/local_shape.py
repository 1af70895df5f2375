"""The shape of the points around each point: how thick it is, and the plane that fits it."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import neighbor_sum

_TINY = 1e-30
Rows = tuple[Tensor, ...]  # a vector as one (B, N) tensor for each entry, which vectorises well


class Moments(NamedTuple):
    mean: Rows  # x, y, z
    covariance: Rows  # xx, yy, zz, xy, xz, yz


def mean_over(values: Tensor, index: Tensor) -> Tensor:
    """The (B, M, C) means of (B, N, C) values over (B, M, k) neighbourhoods."""
    weights = torch.full_like(index, 1 / int(index.shape[2]), dtype=values.dtype)
    return neighbor_sum(values, index, weights)


def moments(xyz: Tensor, index: Tensor) -> Moments:
    """Those of (B, M, k) neighbourhoods in (B, N, 3) clouds, which must lie near the origin."""
    x, y, z = xyz.mT.contiguous().unbind(1)
    powers = torch.stack([x, y, z, x * x, y * y, z * z, x * y, x * z, y * z], 2)
    x, y, z, xx, yy, zz, xy, xz, yz = mean_over(powers, index).mT.contiguous().unbind(1)
    covariance = xx - x * x, yy - y * y, zz - z * z, xy - x * y, xz - x * z, yz - y * z
    return Moments((x, y, z), covariance)


def bulk(local: Moments) -> Tensor:
    """(B, M): 0 where a neighbourhood is flat, and 1 where it spreads equally in all directions."""
    xx, yy, zz, xy, xz, yz = local.covariance
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    return (determinant / ((xx + yy + zz) / 3).pow(3).clamp_min(_TINY)).clamp(0, 1)


def step_to_plane(xyz: Tensor, local: Moments) -> Tensor:
    """The (B, M, 3) moves that take points to the planes that fit their neighbourhoods.

    A covariance's adjugate is largest along the normal, so its square, scaled to trace 1, stands in
    for the projection onto the normal without an eigendecomposition.
    """
    xx, yy, zz, xy, xz, yz = local.covariance
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    d, e, f = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    x, y, z = (mean - place for mean, place in zip(local.mean, xyz.unbind(2), strict=True))
    for _ in range(2):
        x, y, z = a * x + d * y + e * z, d * x + b * y + f * z, e * x + f * y + c * z
    trace = a * a + b * b + c * c + 2 * (d * d + e * e + f * f)
    return torch.stack([x, y, z], 2) / trace.clamp_min(_TINY)[..., None]
