"""Resampling a surface evenly, whatever the density and noise of the points that were measured."""

import torch
from torch import Tensor

from ..ops import argsort, farthest_point_sample, gather, knn, neighbor_sum
from . import local_shape, outliers

_SPACING_NEIGHBORS = 4
_SMOOTHING_NEIGHBORS = 16
_QUIET, _NOISY = 0.3, 0.5  # a cloud's median bulk
_FEWEST_NEIGHBORHOODS = 28
_PROBES, _SURELY_QUIET = 128, 0.18  # several standard errors of their median below _QUIET


def even_picks(xyz: Tensor, count: int, outlier_ratio: float) -> Tensor:
    """(B, count) farthest-point picks among the points that are not outliers, repeated if too few.

    An outlier's mean distance to its nearest points is over `outlier_ratio` times the cloud's
    median, so a cloud that is merely sparse loses nothing.
    """
    xyz = xyz.detach()
    spacing = knn(xyz, xyz, min(_SPACING_NEIGHBORS + 1, xyz.shape[1]))[0].sqrt().sum(2)
    # The median leaves out piles of coinciding points.
    middle = ((spacing == 0).sum(1, keepdim=True) + xyz.shape[1] - 1) // 2
    inlier = spacing <= outlier_ratio * spacing.gather(1, argsort(spacing).gather(1, middle))
    return even_picks_among(xyz, inlier, count)


def smoothed(xyz: Tensor, places: Tensor, width: float) -> Tensor:
    """Move (B, M, 3) places to the mean of the nearby points, under a Gaussian of that `width`."""
    squared, index = knn(xyz, places, min(_SMOOTHING_NEIGHBORS, xyz.shape[1]))
    return gaussian_mean(xyz, squared, index, width)


def even_picks_among(xyz: Tensor, among: Tensor, count: int) -> Tensor:
    """(B, count) farthest-point picks of the points in a (B, N) mask, repeated if too few."""
    # The others become copies of one of them, which sampling then leaves for last.
    stand_in = among.float().argmax(1, keepdim=True)
    index = torch.arange(xyz.shape[1], device=xyz.device).where(among, stand_in)
    picks = index.gather(1, farthest_point_sample(gather(xyz, index), count))
    return repeating_first(picks, among.sum(1, keepdim=True))


def repeating_first(rows: Tensor, count: Tensor) -> Tensor:
    """(B, N) `rows` in which each cloud's first (B, 1) `count` repeat in place of the rest."""
    return rows.gather(1, torch.arange(rows.shape[1], device=rows.device) % count.clamp_min(1))


def rows_among(among: Tensor) -> Tensor:
    """(B, N): the rows in a (B, N) mask, in order, and repeated in place of the others."""
    return repeating_first(argsort((~among).float()), among.sum(1, keepdim=True))


def gaussian_mean(xyz: Tensor, squared: Tensor, index: Tensor, width: float) -> Tensor:
    """(B, M, 3) means of the points at a (B, M, k) index, weighted by rising squared distances."""
    weights = ((squared[..., :1] - squared) / (2 * width**2)).exp()  # a short softmax is slower
    return neighbor_sum(xyz, index, weights / weights.sum(2, keepdim=True))


def denoised(xyz: Tensor, neighbors: int) -> Tensor:
    """Moves the points of noisy (B, N, 3) clouds to the planes that fit their `neighbors`."""
    among = outliers.distinct(xyz.detach())
    apart = outliers.set_apart(xyz.detach(), among)
    if not xyz.is_cpu or torch.jit.is_tracing():
        return _flattened(xyz, among, apart, neighbors)
    # Where reading a value costs nothing, a few points rule most quiet clouds out.
    probes = slice(None, None, -(-xyz.shape[1] // _PROBES))
    index = knn(apart, xyz[:, probes], outliers.NEIGHBORS)[1]
    rows = (_median_bulk(xyz, index, among[:, probes]) > _SURELY_QUIET).nonzero()[:, 0]
    if not len(rows):
        return xyz
    return xyz.index_copy(0, rows, _flattened(xyz[rows], among[rows], apart[rows], neighbors))


def _median_bulk(xyz: Tensor, index: Tensor, among: Tensor) -> Tensor:
    bulk = local_shape.bulk(local_shape.moments(xyz.detach(), index))
    return outliers.quantile(bulk, among, 0.5)


def _flattened(xyz: Tensor, among: Tensor, apart: Tensor, neighbors: int) -> Tensor:
    index = knn(apart, xyz, neighbors)[1]
    bulk = _median_bulk(xyz, index[..., : outliers.NEIGHBORS], among)
    strength = ((bulk - _QUIET) / (_NOISY - _QUIET)).clamp(0, 1)
    # In a sparse cloud, neighbourhoods are thick because they span several faces.
    strength = strength * (among.sum(1, keepdim=True) >= _FEWEST_NEIGHBORHOODS * neighbors)
    step = local_shape.step_to_plane(xyz, local_shape.moments(xyz, index))
    return xyz + strength[..., None] * step
