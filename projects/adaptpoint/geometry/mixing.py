"""Which points of a cloud give way to which of its partner's."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import argsort, gather, match_points
from .draws import Draws


class Graft(NamedTuple):
    """Where `active`, the partner's point `source`, moved by `shift`, replaces the point `place`.

    `shift` is (B, 1, 3) and the others are (B, S), so no shape depends on the draws.
    """

    place: Tensor
    source: Tensor
    active: Tensor
    shift: Tensor


def _around_random_point(xyz: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """A random (B, 1, 3) point of each cloud, and the (B, N) squared distances from it."""
    query = gather(xyz, draws.integers(len(xyz), 1, below=xyz.shape[1]))
    x, y, z = (xyz - query).square().unbind(-1)
    return query, x + y + z


def _ball(squared: Tensor, radius: Tensor, most: int, draws: Draws) -> tuple[Tensor, Tensor]:
    """The points within `radius` in random order, and their (B, 1) number, at most `most`."""
    outside = squared >= radius * radius  # so that no radius gives no points
    # Adding 2 to a draw from U(0, 1) sorts the points outside after all those inside.
    order = argsort(draws.uniform(*squared.shape).add_(outside, alpha=2))
    return order[:, :most], (squared.shape[1] - outside.sum(1, keepdim=True)).clamp_max(most)


def swap_balls(xyz: Tensor, partner: Tensor, radius: Tensor, most: int, draws: Draws) -> Graft:
    """RSMix with balls around random points. A smaller piece is topped up with random repeats.

    Args:
        xyz: (B, N, 3) clouds.
        partner: (B, M, 3), one for each.
        radius: (B, 1), of both balls.
        most: the most points in a piece.
        draws: the source of random numbers.
    """
    query, squared = _around_random_point(xyz, draws)
    other_query, other_squared = _around_random_point(partner, draws)
    place, removed = _ball(squared, radius, most, draws)
    offered, available = _ball(other_squared, radius, most, draws)
    slots = torch.arange(place.shape[1], device=xyz.device)
    repeats = (draws.uniform(*place.shape) * available).long() % available.clamp_min(1)
    source = offered.gather(1, slots.where(slots < available, repeats))
    return Graft(place, source, slots < removed, query - other_query)


def swap_nearest(xyz: Tensor, partner: Tensor, share: Tensor, most: int, draws: Draws) -> Graft:
    """RSMix with the ⌈share · most⌉ points nearest to random ones.

    Args:
        xyz: (B, N, 3) clouds.
        partner: (B, M, 3), one for each.
        share: (B, 1), between 0 and 1.
        most: the most points in a piece.
        draws: the source of random numbers.
    """
    most = min(most, xyz.shape[1], partner.shape[1])
    query, squared = _around_random_point(xyz, draws)
    other_query, other_squared = _around_random_point(partner, draws)
    active = torch.arange(most, device=xyz.device) < share * most
    return Graft(
        argsort(squared)[:, :most], argsort(other_squared)[:, :most], active, query - other_query
    )


def swap_matched(xyz: Tensor, partner: Tensor, share: Tensor, nearest: bool, draws: Draws) -> Graft:
    """PointCutMix: some points give way to their optimal matches in the partner.

    Args:
        xyz: (B, N, 3) clouds.
        partner: (B, N, 3), one for each.
        share: (B, 1), the share of the points that do.
        nearest: whether those are the nearest to a random point, or else random.
        draws: the source of random numbers.
    """
    batch, count, _ = xyz.shape
    place = (
        argsort(_around_random_point(xyz, draws)[1])
        if nearest
        else draws.permutations(batch, count)
    )
    active = torch.arange(count, device=xyz.device) < (share * count).floor()
    return Graft(
        place, match_points(xyz, partner).gather(1, place), active, torch.zeros_like(xyz[:, :1])
    )
