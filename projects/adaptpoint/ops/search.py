"""Sampling and neighbour searches. Every back end returns the same indices."""

import torch
from torch import Tensor

from ..errors import require
from .backends import kernel
from .checks import check_positive, check_same_batch, checked_positions
from .plain import gather
from .precision import without_autocast


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Pick `count` well-spread points of (B, N, 3) clouds. Returns (B, count) int64 indices.

    The first pick is index 0, and a tie goes to the lowest unpicked index, so the first N picks
    are distinct even among duplicates. Past N the order repeats.
    """
    points = checked_positions("points", points)
    check_positive(count=count)
    if torch.jit.is_tracing():  # the graph itself repeats, as it cannot know N yet
        return kernel("farthest_point_sample", points)(points, count)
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
    """Find the k nearest of (B, N, D) points for (B, M, D) queries.

    Returns squared distances and int64 indices, both (B, M, k), nearest first and lowest index
    first among equals. The distances are differentiable. In a feature space (D ≠ 3) they come from
    ‖a‖² − 2a·b + ‖b‖², so back ends may order near-ties differently.
    """
    found, wanted = _checked_pair(points, queries, "queries", None)
    check_positive(k=k)
    require(k <= found.shape[1], f"cannot find {k} neighbours among {found.shape[1]} points")
    with without_autocast(found):
        distances, index = kernel("knn" if found.shape[2] == 3 else "feature_knn", found)(
            found, wanted, k
        )
    if torch.is_grad_enabled() and (points.requires_grad or queries.requires_grad):
        distances = (gather(points, index) - queries[:, :, None]).square().sum(-1)
    return distances, index


def match_points(points: Tensor, partners: Tensor) -> Tensor:
    """Pair (B, N, 3) points one to one with as many partners. Returns (B, N) int64 indices.

    The mean distance within pairs is within 0.1% of the clouds' extent of the least possible. This
    runs on the CPU, whatever the clouds' device.
    """
    points, partners = _checked_pair(points, partners, "partners")
    require(points.shape == partners.shape, "matching needs clouds with equally many points")
    ours, theirs = (
        checked_positions("points", cloud.cpu().float()) for cloud in (points, partners)
    )
    return kernel("match_points", ours)(ours, theirs).to(points.device)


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
