"""The seven corruptions of ModelNet-C (Ren et al. 2022), for clouds in the unit ball."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import require
from ..ops import argsort, gather
from . import frames
from .draws import Draws

SEVERITIES = (1, 2, 3, 4, 5)
ADDED = -1
_MOST_CLUSTERS = 7
_BENCHMARK_POINTS = 1024


class Corrupted(NamedTuple):
    """What a corruption returns. Declared directions stay as they are; see `Warped`.

    Args:
        xyz: (B, P, 3) positions, with added points last.
        source: (B, P) each point's index in the input, or ADDED. None if they match one to one.
    """

    xyz: Tensor
    source: Tensor | None = None


class Warped(Corrupted):
    """What a corruption returns if it turns or bends the surface, so that normals follow.

    Args:
        xyz: as for `Corrupted`.
        jacobian: gives (B, 1 or P, 3, 3) matrices that take a small step d to `d @ matrix`, up to
            a scale. It is called only for a batch that declares directions.
        source: as for `Corrupted`.
    """

    jacobian: Callable[[], Tensor]

    def __new__(
        cls, xyz: Tensor, jacobian: Callable[[], Tensor], source: Tensor | None = None
    ) -> "Warped":
        warped = super().__new__(cls, xyz, source)
        warped.jacobian = jacobian
        return warped


# From (B, N, 3) clouds in the unit ball, a severity of 1 to 5, and the source of random numbers.
Corruption = Callable[[Tensor, int, Draws], Corrupted]


def scale(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    """Stretch each axis by up to 1.5 + 0.1 · severity, or shrink it as much, and normalise."""
    most = 1.5 + 0.1 * severity
    factors = draws.uniform(len(xyz), 3, 1, low=1 / most, high=most)
    scaled = frames.normalize((xyz.mT.contiguous() * factors).mT)
    return Warped(scaled, lambda: torch.diag_embed(factors.mT))


def jitter(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    """Add noise with a standard deviation of 0.01 · severity."""
    return Corrupted(draws.normal(*xyz.shape, deviation=0.01 * severity).add_(xyz))


def rotate(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    """Turn about each axis by up to 6° · severity."""
    angles = draws.within(len(xyz), 3, limit=severity * math.pi / 30)
    return Warped(frames.rotate(xyz, angles), lambda: frames.euler_rotation(angles)[:, None])


def dropout_global(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    """Drop a random (severity + 1) / 8 of the points."""
    left = max(1, xyz.shape[1] * (7 - severity) // 8)
    kept = draws.permutations(*xyz.shape[:2])[:, :left]
    return Corrupted(gather(xyz, kept), kept)


def dropout_local(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    """Drop 100 · severity points, in one to seven patches."""
    batch, count, _ = xyz.shape
    total = _scaled(100 * severity, count)
    clusters = _clusters(batch, total, draws)
    sizes = clusters.new_zeros(batch, _MOST_CLUSTERS).scatter_add_(
        1, clusters, torch.ones_like(clusters)
    )
    rows, ranks = xyz.mT.contiguous(), torch.arange(count, device=xyz.device)
    # `order` lists the dropped points first and then the survivors.
    order, dropped = ranks.expand(batch, -1), torch.zeros_like(sizes[:, :1])
    alive = torch.ones_like(rows[:, 0])
    for size in sizes.split(1, 1):
        survivor = dropped + draws.integers(batch, 1, below=2**31) % (count - dropped)
        center = gather(xyz, order.gather(1, survivor))
        distances = (rows - center.mT).square_().sum(1)
        # Dropped points get the key 0, and so stay in front of even the centre itself.
        nearest_first = argsort(distances.add_(torch.finfo(torch.float32).tiny).mul_(alive))
        order, dropped = nearest_first.where(size > 0, order), dropped + size
        alive.scatter_(1, order[:, :total], (ranks[:total] >= dropped).to(alive.dtype))
    kept = order[:, total:].flip(1)
    return Corrupted(gather(xyz, kept), kept)


def add_global(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    """Add 10 · severity points, spread evenly through the unit ball."""
    batch, count, _ = xyz.shape
    total = _scaled(10 * severity, count)
    directions = torch.nn.functional.normalize(draws.normal(batch, total, 3), dim=-1)
    added = directions * draws.uniform(batch, total, 1) ** (1 / 3)
    return _appended(xyz, torch.arange(count, device=xyz.device).expand(batch, -1), added)


def add_local(xyz: Tensor, severity: int, draws: Draws) -> Corrupted:
    """Add 100 · severity points, in one to seven Gaussian clusters around points of the cloud."""
    batch, count, _ = xyz.shape
    total = _scaled(100 * severity, count)
    order = draws.permutations(batch, count)
    shuffled, clusters = gather(xyz, order), _clusters(batch, total, draws)
    spreads = gather(draws.uniform(batch, _MOST_CLUSTERS, 1, low=0.075, high=0.125), clusters)
    added = gather(shuffled, clusters % count) + spreads * draws.normal(batch, total, 3)
    # The benchmark divides by the squared norm, which puts a stray point inside the sphere.
    squared = added.mT.square().sum(1)[..., None]
    return _appended(shuffled, order, added / squared.clamp_min(1))


def _scaled(points: int, count: int) -> int:
    """A cloud smaller than the benchmark's loses or gains the same share of its points."""
    return points * min(count, _BENCHMARK_POINTS) // _BENCHMARK_POINTS


def _clusters(batch: int, total: int, draws: Draws) -> Tensor:
    """(B, total): each point's cluster, rising, among one to seven equally likely ones."""
    cluster_counts = draws.integers(batch, 1, low=1, below=_MOST_CLUSTERS + 1)
    places = draws.uniform(batch, total)
    return (places.gather(1, argsort(places)) * cluster_counts).long().minimum(cluster_counts - 1)


def _appended(xyz: Tensor, source: Tensor, added: Tensor) -> Corrupted:
    source = torch.nn.functional.pad(source, (0, added.shape[1]), value=ADDED)
    return Corrupted(torch.cat([xyz, added], 1), source)


# In the order of the papers' tables.
CORRUPTIONS: dict[str, Corruption] = {
    corruption.__name__: corruption
    for corruption in (scale, jitter, dropout_global, dropout_local, add_global, add_local, rotate)
}


def check_severity(severity: int) -> None:
    require(severity in SEVERITIES, f"severity must be 1 to 5, not {severity!r}")


def corrupt(
    xyz: Tensor,
    name: str,
    severity: int,
    generator: torch.Generator | None = None,
    unit_ball: bool = True,
) -> Corrupted:
    """`run_corruption` with one of the seven in this module, by its `name`."""
    require(
        name in CORRUPTIONS, f"unknown corruption {name!r}; choose from {', '.join(CORRUPTIONS)}"
    )
    return run_corruption(CORRUPTIONS[name], xyz, severity, generator, unit_ball)


def run_corruption(
    corruption: Corruption,
    xyz: Tensor,
    severity: int,
    generator: torch.Generator | None = None,
    unit_ball: bool = True,
) -> Corrupted:
    """Corrupt each cloud by its own draws.

    Args:
        corruption: a function for clouds in the unit ball.
        xyz: (B, N, 3) positions.
        severity: 1 to 5.
        generator: the source of the draws, on the clouds' device. None takes torch's global one.
        unit_ball: whether the clouds are normalised. Others are corrupted in proportion to their
            size, and keep their place and units.
    """
    check_severity(severity)
    draws = Draws(xyz, generator)
    if unit_ball:
        return corruption(xyz, int(severity), draws)
    center, radius = frames.unit_ball_frame(xyz)
    normalized = (xyz - center) / radius
    corrupted = corruption(normalized, int(severity), draws)
    moved, source = corrupted.xyz * radius + center, corrupted.source
    if source is not None:  # points that were only selected stay exact
        origins = source.clamp_min(0)
        unmoved = (corrupted.xyz == gather(normalized, origins)).all(-1) & (source != ADDED)
        moved = torch.where(unmoved[..., None], gather(xyz, origins), moved)
    if isinstance(corrupted, Warped):
        return Warped(moved, corrupted.jacobian, source)
    return Corrupted(moved, source)
