"""Sampling and neighbour searches. Every back end returns the same indices."""

import math

import torch
from torch import Tensor

from ..errors import require
from .backends import kernel
from .checks import check_positive, check_same_batch, checked_positions
from .plain import gather
from .precision import without_autocast


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Pick well-spread points: each is the farthest from those picked before it.

    Args:
        points: (B, N, 3) finite positions. float64 is kept, and the rest is read as float32.
        count: How many to pick from each cloud. Past N the order repeats.

    Returns:
        (B, count) int64 indices in the order of picking. The first is 0, and a tie goes to the
        lowest unpicked index, so the first N are distinct even among duplicate points.
    """
    points = checked_positions("points", points)
    check_positive(count=count)
    if torch.jit.is_tracing():  # the graph itself repeats, as it cannot know N yet
        return kernel("farthest_point_sample", points)(points, count)
    available = points.shape[1]
    picks = kernel("farthest_point_sample", points)(points, min(count, available))
    if count > available:
        picks = picks.tile(math.ceil(count / available))[:, :count]
    return picks


def ball_query(points: Tensor, centers: Tensor, radius: float, k: int) -> Tensor:
    """Find the points within a radius of each center.

    Args:
        points: (B, N, 3) finite positions.
        centers: (B, M, 3) finite positions.
        radius: A point is inside when it is strictly closer than this.
        k: The slots of a ball. It may exceed N.

    Returns:
        (B, M, k) int64 indices into `points`: a ball's first k in index order, not its nearest k.
        Spare slots repeat the first. An empty ball holds the nearest point in every slot.
    """
    points, centers = _checked_pair(points, centers, "centers")
    check_positive(radius=radius, k=k)
    return kernel("ball_query", points)(points, centers, float(radius), k)


def knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Find the k nearest points of each query, by Euclidean distance.

    Args:
        points: (B, N, D) finite positions or features, at any distance from the origin.
        queries: (B, M, D). They may be `points` itself, and each then finds itself too.
        k: How many to find, from 1 to N. There is no padding.

    Returns:
        distances: (B, M, k) squared distances, nearest first. Differentiable in both inputs.
        index: (B, M, k) int64 indices into `points`, the lowest first among equally near ones.
            Unless D is 3, back ends may order ties and near-ties differently.
    """
    candidates, targets = _checked_pair(points, queries, "queries", None)
    check_positive(k=k)
    require(
        k <= candidates.shape[1], f"cannot find {k} neighbours among {candidates.shape[1]} points"
    )
    search = kernel("knn" if candidates.shape[2] == 3 else "feature_knn", candidates)
    with without_autocast(candidates):
        distances, index = search(candidates, targets, k)
    if torch.is_grad_enabled() and (points.requires_grad or queries.requires_grad):
        distances = (gather(points, index) - queries[:, :, None]).square().sum(-1)
    return distances, index


def match_points(points: Tensor, partners: Tensor) -> Tensor:
    """Pair the points of two clouds one to one, so that the pairs are close.

    This runs on the CPU, whatever the clouds' device.

    Args:
        points: (B, N, 3) finite positions.
        partners: (B, N, 3) finite positions.

    Returns:
        (B, N) int64: for each point, the index of its partner. The mean distance within pairs
        exceeds the least possible by at most 0.1% of the clouds' extent.
    """
    points, partners = _checked_pair(points, partners, "partners")
    require(points.shape == partners.shape, "matching needs clouds with equally many points")
    device = points.device
    points, partners = _checked_pair(points.cpu(), partners.cpu(), "partners")  # now their values
    return kernel("match_points", points)(points, partners).to(device)


def _checked_pair(
    points: Tensor, queries: Tensor, name: str, width: int | None = 3
) -> tuple[Tensor, Tensor]:
    same = queries is points
    points = checked_positions("points", points, width)
    if same:
        return points, points
    queries = checked_positions(name, queries, points.shape[2])
    check_same_batch(name, queries, points)
    dtype = torch.promote_types(points.dtype, queries.dtype)
    return points.to(dtype), queries.to(dtype)
