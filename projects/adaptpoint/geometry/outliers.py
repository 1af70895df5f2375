"""Which points of a cloud are no part of the object: repeats, outliers, far clumps and floors.

Clouds are (B, N, 3). Points are marked in (B, N) masks, so no shape depends on the data.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..ops import argsort, knn
from . import local_shape
from .frames import UP

NEIGHBORS = 10  # a point is the first of its own
_NEAREST = 5  # those of them that measure its spacing
_TYPICAL_SHARE = 0.4  # under a half, so that dust may have as many points as the object
_LONELY, _THIN, _THICK = 1.8, 0.15, 0.3  # see `Texture`
_DENSE_RATIO, _DUST_RATIO, _STRAY_RATIO = 1.8, 2.0, 3.0  # sparseness
_DUSTY_SHARE = 0.02
_LINK = 0.35  # in half-widths of the object
# Beyond a gap of this ratio in the distances from the centre, up to this share is a far clump.
_GAPS = ((1.7, 0.02), (3.0, 0.2))
_FLOOR_THICKNESS, _FLOOR_MARGIN, _LOWEST_OBJECT = 0.035, 0.02, 0.2  # in half-widths of the cloud
_FLOOR_SHARES = 0.08, 0.95
_HUGE = 1e30


class Neighborhoods(NamedTuple):
    squared: Tensor  # (B, N, NEIGHBORS): squared distances, nearest first
    rows: Tensor  # (B, N, NEIGHBORS)


class Texture(NamedTuple):
    """How the points lie around each point. Every field is (B, N)."""

    sparseness: Tensor  # its spacing over the cloud's typical one
    loneliness: Tensor  # its spacing over that of its nearest points
    bulk: Tensor  # from 0 in a line or a sheet to 1 in a volume; dust gives about 0.5


def quantile(values: Tensor, among: Tensor, share: float) -> Tensor:
    """The (B, 1) value below which `share` of the non-negative (B, N) values `among` lie."""
    rank = ((among.sum(1, keepdim=True) - 1).clamp_min(0) * share).long()
    return _rising(values, among).gather(1, rank)


def _rising(values: Tensor, among: Tensor) -> Tensor:
    """The values `among` in order, and then huge ones."""
    values = values.masked_fill(~among, _HUGE)
    if not torch.jit.is_tracing():
        return values.gather(1, argsort(values))
    count: Any = torch.as_tensor(values.shape[1])  # a tensor stays free in an exported graph
    return values.topk(count, largest=False).values


def along_slant(xyz: Tensor) -> Tensor:
    """Where (..., 3) points lie along a line that no lattice follows, so only equal points tie."""
    return xyz[..., 0] + xyz[..., 1] * 0.7548776662466927 + xyz[..., 2] * 0.5698402909980532


def distinct(xyz: Tensor) -> Tensor:
    """Marks the first of the points at each position."""
    order = argsort(along_slant(xyz).abs())
    rows = xyz.mT.gather(2, order[:, None].expand(-1, 3, -1))
    changes = (rows[..., 1:] != rows[..., :-1]).sum(1)
    is_first = torch.cat([torch.ones_like(order[:, :1]), changes], 1)
    return torch.zeros_like(order).scatter(1, order, is_first) > 0


def neighborhoods(xyz: Tensor, among: Tensor) -> Neighborhoods:
    """Each point's nearest, of those `among`. The others count as far away."""
    apart = set_apart(xyz, among)
    return Neighborhoods(*knn(apart, apart, NEIGHBORS))


def set_apart(xyz: Tensor, among: Tensor) -> Tensor:
    """The clouds with the points that are not `among` moved far away."""
    reach = xyz.flatten(1).abs().amax(1)[:, None, None]
    return xyz.add(reach * ~among[..., None], alpha=4)


def texture(xyz: Tensor, among: Tensor, nearby: Neighborhoods) -> Texture:
    spacing = nearby.squared[..., 1:_NEAREST].sqrt().mean(2).clamp_min(1 / _HUGE)
    around = local_shape.mean_over(spacing.log()[..., None], nearby.rows[..., 1:_NEAREST])[
        ..., 0
    ].exp()
    bulk = local_shape.bulk(local_shape.moments(xyz, nearby.rows))
    bulk = local_shape.mean_over(bulk[..., None], nearby.rows)[..., 0]
    return Texture(spacing / quantile(spacing, among, _TYPICAL_SHARE), spacing / around, bulk)


def inliers(local: Texture, ratio: float) -> Tensor:
    """Marks the points with at most `ratio` times the typical spacing, and sparse real parts.

    A cloud that is sparse throughout loses nothing. A sparse part is real if it is a line or a
    sheet of evenly spaced points, as a pole's top or a far wall is, and dust is not.
    """
    return (local.sparseness <= ratio) | ((local.loneliness <= _LONELY) & (local.bulk < _THIN))


def object_points(xyz: Tensor, among: Tensor) -> Tensor:
    """Marks the points `among` that may be the object's, for clouds centred on the origin.

    A few loose points beside a real scan are a trunk or a wall more often than noise, so they stay,
    unless the scan is dusty throughout.
    """
    nearby = neighborhoods(xyz, among)
    local = texture(xyz, among, nearby)
    dense = _main_body(xyz, among & (local.sparseness <= _DENSE_RATIO))
    rows = xyz.mT.contiguous()
    low, high = _box(rows, dense)
    half_width = (high - low).amax(1) / 2
    is_beside = (low - rows).maximum(rows - high).amax(1) <= half_width
    is_linked = nearby.squared[..., 1].sqrt() <= _LINK * half_width
    plausible = _main_body(xyz, among & (inliers(local, _STRAY_RATIO) | (is_beside & is_linked)))
    dust = among & (local.sparseness > _DUST_RATIO) & (local.bulk > _THICK)
    is_dusty = _fewest_in_an_octant(xyz, dust) > 1 + _DUSTY_SHARE / 8 * among.sum(1, keepdim=True)
    return dense | (plausible & ~is_dusty)


def _fewest_in_an_octant(xyz: Tensor, among: Tensor) -> Tensor:
    x, y, z = (xyz > 0).long().unbind(2)
    is_inside = (4 * x + 2 * y + z)[:, None] == torch.arange(8, device=xyz.device)[:, None]
    return (is_inside & among[:, None]).sum(2).amin(1, keepdim=True)


def _main_body(xyz: Tensor, among: Tensor) -> Tensor:
    """Marks the points `among`, less small clumps far from the rest. The origin is the centre."""
    distances = xyz.square().sum(2).sqrt()
    rising = _rising(distances, among)
    inner, outer = rising[:, :-1], rising[:, 1:]
    count = among.sum(1, keepdim=True)
    beyond = count - torch.ones_like(inner).cumsum(1)
    limit = rising[:, -1:]
    for ratio, share in _GAPS:
        is_gap = (outer > ratio * inner) & (beyond <= share * count)
        limit = limit.minimum(inner.masked_fill(~is_gap, _HUGE).amin(1, keepdim=True))
    return among & (distances <= limit)


def above_floor(xyz: Tensor, among: Tensor) -> Tensor:
    """Marks the points `among`, less a level sheet under them that juts out on all four sides."""
    rows = xyz.mT.contiguous()
    low, high = _box(rows, among)
    half_width = (high - low).amax(1) / 2
    height = (rows[:, UP] - low[:, UP]).clamp_min(0)
    level = quantile(height, among, _FLOOR_SHARES[0] / 2)
    above = among & (height > level + _FLOOR_THICKNESS * half_width)
    # A few points of a rough floor rise out of the sheet, so the object is what stands well clear.
    clear = among & (height > level + 2 * _FLOOR_THICKNESS * half_width)
    inner_low, inner_high = _box(rows, clear)
    margins = (inner_low - low).minimum(high - inner_high)
    share = 1 - above.sum(1, keepdim=True) / among.sum(1, keepdim=True)
    is_floor = (
        (margins[:, 0].minimum(margins[:, 2]) > _FLOOR_MARGIN * half_width)
        & (high[:, UP] - low[:, UP] > _LOWEST_OBJECT * half_width)
        & (level < _FLOOR_THICKNESS * half_width)
        & (share > _FLOOR_SHARES[0])
        & (share < _FLOOR_SHARES[1])
    )
    return above | (among & ~is_floor)


def _box(rows: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
    """The (B, 3, 1) lowest and highest corners of the (B, 3, N) points `among`."""
    penalty = ~among[:, None] * _HUGE
    return (rows + penalty).amin(2, keepdim=True), (rows - penalty).amax(2, keepdim=True)
