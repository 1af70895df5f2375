"""Differentiable pooling over neighbourhoods. `index` is (B, M, k), into N points."""

import torch
from torch import Tensor

from ..errors import require
from .backends import kernel
from .checks import check_same_batch, checked_index, checked_rows
from .precision import full_precision
from .search import knn


def neighbor_max(features: Tensor, index: Tensor) -> Tensor:
    """The (B, M, C) maxima of (B, N, C) features. The gradient goes to the first winner."""
    features = checked_rows("features", features)
    return kernel("neighbor_max", features)(features, checked_index(index, features))


def neighbor_sum(features: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """The (B, M, C) sums of (B, N, C) features, under (B, M, k) weights."""
    features = checked_rows("features", features)
    index = checked_index(index, features)
    require(weights.shape == index.shape, "weights must have the shape of index")
    return kernel("neighbor_sum", features)(features, index, weights.to(features).contiguous())


def interpolate(features: Tensor, points: Tensor, queries: Tensor, power: float = 2) -> Tensor:
    """Spread the (B, N, C) features of (B, N, 3) points to (B, M, 3) queries.

    A query takes the mean over its three nearest points, weighted by 1 / (distance^power + 1e-8).
    """
    require(features.shape[:2] == points.shape[:2], "features and points must have the same rows")
    squared, index = knn(points, queries, min(3, points.shape[1]))
    # The floor keeps a root's gradient finite where a query sits on a point.
    closeness = 1 / (squared.clamp_min(1e-30) ** (power / 2) + 1e-8)
    return neighbor_sum(features, index, closeness / closeness.sum(-1, keepdim=True))


def edge_moments(sources: Tensor, centers: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance per channel of sources[j] − centers[i] over all edges (i, j).

    Both follow from sums over points, so the edges are never formed.
    """
    sources, centers = full_precision(sources), full_precision(centers)
    ones = torch.ones_like(index, dtype=sources.dtype)
    uses = torch.zeros_like(sources[..., 0]).scatter_add_(1, index.flatten(1), ones.flatten(1))
    share = uses[..., None] / index.numel()
    source_mean, center_mean = (share * sources).sum((0, 1)), centers.mean((0, 1))
    sources, centers = sources - source_mean, centers - center_mean
    nearby = neighbor_sum(sources, index, ones * (2 / index.shape[2]))
    variance = (share * sources * sources).sum((0, 1)) + (centers * (centers - nearby)).mean((0, 1))
    return source_mean - center_mean, variance.clamp_min(0)


def edge_mlp_max(
    sources: Tensor,
    centers: Tensor,
    index: Tensor,
    weight: Tensor,
    moments: bool = False,
    slope: float = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Pool y = weight · act(sources[j] − centers[i]) over each neighbourhood.

    `act` is a leaky ReLU with `slope` below zero.

    `sources` is (B, N, C), `centers` (B, M, C) and `weight` (D, C). Returns the (B, M, D) maxima,
    and the (D,) mean and variance of y over all edges, which are zero unless `moments` is set.
    """
    sources = checked_rows("sources", sources)
    centers = checked_rows("centers", centers, sources.shape[2]).to(sources.dtype)
    index = checked_index(index, sources)
    check_same_batch("centers", centers, sources)
    require(centers.shape[1] == index.shape[1], "index must have one row for each center")
    require(weight.shape[1:] == sources.shape[2:], "weight must have one column for each channel")
    pool = kernel("edge_mlp_max", sources)
    maxima, mean, mean_square = pool(sources, centers, index, weight.to(sources), moments, slope)
    return maxima, mean, (mean_square - mean * mean).clamp_min(0)
