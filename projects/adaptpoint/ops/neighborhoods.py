"""Differentiable pooling over neighbourhoods. `index` is (B, M, k), into N points."""

from typing import Any

import torch
from torch import Tensor

from ..errors import require
from . import plain
from .backends import kernel
from .checks import check_same_batch, checked_index, checked_rows
from .search import knn


def neighbor_max(features: Tensor, index: Tensor) -> Tensor:
    """The maximum of each channel over each neighbourhood.

    Args:
        features: (B, N, C).
        index: (B, M, k) int64 into the N points. Repeats, such as a ball's padding, are harmless.

    Returns:
        (B, M, C), in float32 or float64. The gradient goes to the first slot with the maximum.
    """
    features = checked_rows("features", features)
    return kernel("neighbor_max", features)(features, checked_index(index, features))


def neighbor_sum(features: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of each neighbourhood's features.

    Args:
        features: (B, N, C).
        index: (B, M, k) int64 into the N points. A repeated index counts each time.
        weights: (B, M, k), one for each slot. They are not normalised.

    Returns:
        (B, M, C), in float32 or float64. Differentiable in `features` and `weights`.
    """
    features = checked_rows("features", features)
    index = checked_index(index, features)
    require(weights.shape == index.shape, "weights must have the shape of index")
    return kernel("neighbor_sum", features)(features, index, weights.to(features).contiguous())


def interpolate(features: Tensor, points: Tensor, queries: Tensor, power: float = 2) -> Tensor:
    """Spread the features of points to other positions, by inverse distance.

    Args:
        features: (B, N, C).
        points: (B, N, 3), where the features are.
        queries: (B, M, 3), where they are wanted.
        power: A point weighs 1 / (distance^power + 1e-8).

    Returns:
        (B, M, C): the weighted mean over each query's three nearest points, or all if N < 3.
    """
    require(features.shape[:2] == points.shape[:2], "features and points must have the same rows")
    squared, index = knn(points, queries, min(3, points.shape[1]))
    # The floor keeps a root's gradient finite where a query sits on a point.
    closeness = (squared.clamp_min(1e-30) ** (power / 2) + 1e-8).reciprocal()
    return neighbor_sum(features, index, closeness / closeness.sum(-1, keepdim=True))


def edge_moments(sources: Tensor, centers: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """The batch-norm statistics of sources[j] − centers[i] over all edges (i, j) of a batch.

    The edges are never formed.

    Args:
        sources: (B, N, C), a value for each point j.
        centers: (B, M, C), a value for each neighbourhood i.
        index: (B, M, k) int64, the points of each neighbourhood. Padding counts as edges.

    Returns:
        mean: (C,) over the B · M · k edges.
        variance: (C,), without Bessel's correction.
    """
    sources, centers, index = _checked_edges(sources, centers, index)
    moments = kernel("edge_moments", sources)
    if moments is plain.edge_moments:
        return plain.edge_moments(sources, centers, index, kernel("neighbor_sum", sources))
    return moments(sources, centers, index)


def edge_mlp_max(
    sources: Tensor,
    centers: Tensor,
    index: Tensor,
    weight: Tensor,
    moments: bool = False,
    slope: float = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Pool y = weight · act(sources[j] − centers[i]) over each neighbourhood, forming no edges.

    Args:
        sources: (B, N, C), a value for each point j.
        centers: (B, M, C), a value for each neighbourhood i.
        index: (B, M, k) int64, the points of each neighbourhood. Padding counts as edges.
        weight: (D, C).
        moments: Whether to compute the batch-norm statistics of y.
        slope: `act` is a leaky ReLU with this slope below zero: 0 is a ReLU, and 1 is none.

    Returns:
        maxima: (B, M, D). The gradient goes to the first slot with the maximum.
        mean: (D,) of y over the B · M · k edges, or zeros without `moments`.
        variance: (D,) of y, without Bessel's correction, or zeros without `moments`.
    """
    sources, centers, index = _checked_edges(sources, centers, index)
    require(weight.shape[1:] == sources.shape[2:], "weight must have one column for each channel")
    pool = kernel("edge_mlp_max", sources)
    maxima, mean, mean_square = pool(sources, centers, index, weight.to(sources), moments, slope)
    if not moments:
        return maxima, mean, mean_square
    return maxima, *_MeanAndVariance.apply(mean, mean_square)


class _MeanAndVariance(torch.autograd.Function):
    """From the mean and the mean square, in three launches where autograd takes eleven."""

    @staticmethod
    def forward(ctx: Any, mean: Tensor, mean_square: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(mean)
        return mean, mean_square.addcmul(mean, mean, value=-1).clamp_min_(0)

    @staticmethod
    def backward(ctx: Any, d_mean: Tensor, d_variance: Tensor) -> Any:
        (mean,) = ctx.saved_tensors
        return d_mean.addcmul(mean, d_variance, value=-2), d_variance


def _checked_edges(
    sources: Tensor, centers: Tensor, index: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    sources = checked_rows("sources", sources)
    centers = checked_rows("centers", centers, sources.shape[2]).to(sources.dtype)
    index = checked_index(index, sources)
    check_same_batch("centers", centers, sources)
    require(centers.shape[1] == index.shape[1], "index must have one row for each center")
    return sources, centers, index
