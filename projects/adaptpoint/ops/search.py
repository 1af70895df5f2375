"""Sampling and neighbour searches. Every back end returns the same indices."""

import torch
from torch import Tensor

from ..errors import require
from .backends import kernel
from .checks import check_positive, check_same_batch, checked_positions
from .plain import gather


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Pick `count` well-spread points of (B, N, 3) clouds. Returns (B, count) int64 indices.

    The first pick is index 0, and a tie goes to the lowest unpicked index, so the first N picks
    are distinct even among duplicates. Past N the order repeats.
    """
    points = checked_positions("points", points)
    check_positive(count=count)
    available = points.shape[1]
    picks = kernel("farthest_point_sample", points)(points, min(count, available))
    return picks if count <= available else picks.tile(-(-count // available))[:, :count]


def ball_query(points: Tensor, centers: Tensor, radius: float, k: int) -> Tensor:
    """Find (B, N, 3) points closer than `radius` to (B, M, 3) centers. Returns (B, M, k) int64.

    A ball holds its first k points in index order, padded with the first. An empty ball holds the
    nearest point.
    """
    points, centers = _checked_pair(points, centers, "centers")
    check_positive(radius=radius, k=k)
    return kernel("ball_query", points)(points, centers, float(radius), k)


def knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Find the k nearest of (B, N, 3) points for (B, M, 3) queries.

    Returns squared distances and int64 indices, both (B, M, k), nearest first and lowest index
    first among equals. The distances are differentiable.
    """
    found, wanted = _checked_pair(points, queries, "queries")
    check_positive(k=k)
    require(k <= found.shape[1], f"cannot find {k} neighbours among {found.shape[1]} points")
    distances, index = kernel("knn", found)(found, wanted, k)
    if torch.is_grad_enabled() and (points.requires_grad or queries.requires_grad):
        distances = (gather(points, index) - queries[:, :, None]).square().sum(-1)
    return distances, index


def _checked_pair(points: Tensor, queries: Tensor, name: str) -> tuple[Tensor, Tensor]:
    same = queries is points
    points = checked_positions("points", points)
    if same:
        return points, points
    queries = checked_positions(name, queries)
    check_same_batch(name, queries, points)
    dtype = torch.promote_types(points.dtype, queries.dtype)
    return points.to(dtype), queries.to(dtype)
