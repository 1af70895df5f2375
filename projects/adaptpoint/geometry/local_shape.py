"""The shape of the points around each point: how thick it is, and the plane that fits it."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import neighbor_sum

_TINY = 1e-30


class Moments(NamedTuple):
    """Each is (B, 3, M), which vectorises well."""

    mean: Tensor  # x, y, z
    variances: Tensor  # xx, yy, zz
    covariances: Tensor  # yz, zx, xy


def mean_over(values: Tensor, index: Tensor) -> Tensor:
    """The (B, M, C) means of (B, N, C) values over (B, M, k) neighbourhoods."""
    weights = torch.full_like(index, 1 / int(index.shape[2]), dtype=values.dtype)
    return neighbor_sum(values, index, weights)


def moments(xyz: Tensor, index: Tensor) -> Moments:
    """Those of (B, M, k) neighbourhoods in (B, N, 3) clouds, which must lie near the origin."""
    rows = xyz.mT.contiguous()
    powers = torch.cat([rows, rows * rows, _of_the_others(rows)], 1).mT
    mean, squares, products = mean_over(powers, index).mT.contiguous().split(3, 1)
    return Moments(mean, squares.addcmul(mean, mean, value=-1), products - _of_the_others(mean))


def _of_the_others(rows: Tensor) -> Tensor:
    """yz, zx and xy, for (B, 3, N) rows x, y and z."""
    twice = torch.cat([rows, rows], 1)
    return twice[:, 1:4] * twice[:, 2:5]


def bulk(local: Moments) -> Tensor:
    """(B, M): 0 where a neighbourhood is flat, and 1 where it spreads equally in all directions."""
    _, variances, covariances = local
    products = variances.prod(1).add(covariances.prod(1), alpha=2)
    determinant = products - (variances * covariances.square()).sum(1)
    return (determinant / variances.mean(1).pow(3).clamp_min(_TINY)).clamp(0, 1)


def step_to_plane(xyz: Tensor, local: Moments) -> Tensor:
    """The (B, M, 3) moves that take points to the planes that fit their neighbourhoods.

    A covariance's adjugate is largest along the normal, so its square, scaled to trace 1, stands in
    for the projection onto the normal without an eigendecomposition.
    """
    (xx, yy, zz), (yz, xz, xy) = local.variances.unbind(1), local.covariances.unbind(1)
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    d, e, f = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    x, y, z = (local.mean - xyz.mT).unbind(1)
    for _ in range(2):
        x, y, z = a * x + d * y + e * z, d * x + b * y + f * z, e * x + f * y + c * z
    trace = a * a + b * b + c * c + 2 * (d * d + e * e + f * f)
    return torch.stack([x, y, z], 2) / trace.clamp_min(_TINY)[..., None]
