"""From a scan of any size, units and place to the cloud that a network is given."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..errors import require
from ..ops import farthest_point_sample, gather
from . import outliers
from .frames import normalize

_Y_UP = {"x": [1, 0, 2], "y": [0, 1, 2], "z": [0, 2, 1]}  # the swap that ModelNet's releases used
_CANDIDATES_PER_POINT = 4
_PROBES = 1024  # enough to tell an object from its strays
_SCRAMBLING_PRIME = 2_654_435_761
_PILE = 16  # rows at one position
_FARTHEST = 1e4  # in typical radii: keeps the powers of a stray's coordinates within float32
_POINTS_AT_ONCE = 2**16  # so that hashing a large scan stays in cache
_CELLS, _STEPS = 2**12, 2**8  # along an axis, and along a cell
_PRIME, _MULTIPLIERS = 274_877_906_899, (169_883_889_217, 207_499_175_863, 156_637_268_489)


def check_up_axis(up_axis: str) -> None:
    require(up_axis in _Y_UP, f"the up axis must be x, y or z, not {up_axis!r}")


def y_up(xyz: Tensor, up_axis: str) -> Tensor:
    check_up_axis(up_axis)
    return xyz[..., _Y_UP[up_axis]]


class Sample(NamedTuple):
    xyz: Tensor  # (B, count, 3) float32
    rows: Tensor  # (B, count): where each point is in the scan
    set_aside: Tensor  # (B,) rows judged stray; those close to a large scan's object are estimated
    distinct: Tensor  # (B,): the sample's first so many points differ, and the rest repeat them
    size: Tensor  # (B,) the sample's root-mean-square distance from its centre, in the scan's units


def grid_steps(xyz: Tensor) -> tuple[Tensor, Tensor]:
    """(B, N, 3) positions as whole steps of about a millionth of their extent, and that step.

    Rounding removes what a change of units or of place adds to the last digits.
    """
    xyz = xyz.double()
    offsets = xyz - xyz.amin(1, keepdim=True)
    step = offsets.amax((1, 2), keepdim=True).clamp_min(1e-30) / (_CELLS * _STEPS - 1)
    return offsets.div_(step).add_(0.5).long(), step


def scattered_keys(steps: Tensor) -> Tensor:
    """A rank for each point that looks random, but follows from its position alone."""
    if not torch.jit.is_tracing() and steps.shape[1] > _POINTS_AT_ONCE:
        return torch.cat([scattered_keys(some) for some in steps.split(_POINTS_AT_ONCE, 1)], 1)
    cells = torch.div(steps, _STEPS, rounding_mode="trunc")
    rests = steps - cells * _STEPS
    hashed = sum(cells[..., axis] * factor for axis, factor in enumerate(_MULTIPLIERS)) % _PRIME
    return ((hashed * _STEPS + rests[..., 0]) * _STEPS + rests[..., 1]) * _STEPS + rests[..., 2]


def sample_scan(xyz: Tensor, count: int, up_axis: str, unit_ball: bool = True) -> Sample:
    """Evenly spread points of each scan, whatever its units, its place and the order of its rows.

    Strays and dust are set aside first, and rows at one position count once, so none of them
    decides the sample, its centre or its scale. If too few points are left, they repeat.

    Args:
        xyz: (B, N, 3) finite positions.
        count: how many points to give for each scan.
        up_axis: "x", "y" or "z", the scans' own. The sample is y up.
        unit_ball: whether to centre and scale the sample. Otherwise it keeps its units.
    """
    samples = [_sample_one(scan, count, unit_ball) for scan in y_up(xyz, up_axis).double()]
    return Sample(*(torch.stack(field) for field in zip(*samples, strict=True)))


def _sample_one(scan: Tensor, count: int, unit_ball: bool) -> Sample:
    rows, copies = _distinct_rows(scan)
    points = scan.index_select(0, rows)
    near = _near_the_object(points).nonzero()[:, 0]
    rows, copies, points = (values.index_select(0, near) for values in (rows, copies, points))

    # Farthest-point sampling would favour what strays are left, so it runs on a scattered subset,
    # which keeps the differences in density that tell them apart. Piles are always judged.
    steps, step = grid_steps(points[None])
    keys = scattered_keys(steps)[0].masked_fill(copies >= _PILE, -1)
    drawn = keys.topk(_at_most(keys, _CANDIDATES_PER_POINT * count), largest=False).indices
    belongs = _belongs(points[drawn])
    strays, kept = drawn[~belongs], drawn[belongs]
    stray_rows = _length(strays) * _length(rows) // _length(drawn) + (copies[strays] - 1).sum()
    set_aside = _length(scan) - copies.sum() + stray_rows

    # Strays stretch the grid, and so change the points' ranks. A new grid undoes that.
    kept_steps, kept_step = grid_steps(points[kept][None])
    is_stretched = _length(strays) > 0
    steps, step = (
        kept_steps.where(is_stretched, steps[:, kept]),
        kept_step.where(is_stretched, step),
    )
    order = scattered_keys(steps)[0].topk(_length(kept), largest=False).indices
    positions = steps[:, order]
    picks = farthest_point_sample(positions.float(), count)
    sampled = gather(positions, picks).double()  # exact sums, so every runtime rounds alike
    size = (sampled - sampled.mean(1)).square().sum(2).mean().sqrt() * step[0, 0, 0]
    sampled = normalize(sampled) if unit_ball else sampled * step
    picked = rows[kept[order[picks[0]]]]
    return Sample(sampled[0].float(), picked, set_aside, _at_most(kept, count), size.float())


def _length(values: Tensor) -> Any:
    """As a tensor, so that an exported graph keeps the number of points free."""
    return torch.as_tensor(values.shape[0])


def _at_most(values: Tensor, most: int) -> Any:
    return _length(values).clamp_max(most)


def _distinct_rows(scan: Tensor) -> tuple[Tensor, Tensor]:
    """The first row at each position, in order along a slanted line, and how many share it."""
    along = outliers.along_slant(scan)
    in_numpy = scan.is_cpu and not torch.jit.is_tracing()
    if in_numpy:
        order = torch.from_numpy(along.numpy().argsort())  # several times as fast as torch's
    else:
        order = along.topk(_length(scan), largest=False).indices
    along = along.index_select(0, order)
    starts = F.pad((along[1:] != along[:-1]).nonzero()[:, 0] + 1, (1, 0))
    ends = torch.cat([starts[1:], _length(scan).to(starts)[None]])
    if in_numpy:  # whose sort leaves equal rows in any order
        return torch.from_numpy(np.minimum.reduceat(order.numpy(), starts.numpy())), ends - starts
    return order.index_select(0, starts), ends - starts


def _near_the_object(points: Tensor) -> Tensor:
    """Marks the (N, 3) points, in order along a line, within one object size of the object."""
    count = _at_most(points, _PROBES)
    # Out of order: an ONNX runtime is slow to find the nearest of points that come ever nearer.
    places = torch.arange(count, device=points.device) * _SCRAMBLING_PRIME % count
    probes = points[places * _length(points) // count]
    body = probes[_belongs(probes)]
    low, high = body.amin(0), body.amax(0)
    size = (high - low).amax(0)
    return ((points >= low - size) & (points <= high + size)).all(1)


def _belongs(points: Tensor) -> Tensor:
    """Marks those of (N, 3) distinct points that are neither outliers nor in a far clump."""
    offsets = points - _median(points)
    radius = _median(offsets.abs().amax(1)).clamp_min(1e-30)
    xyz = (offsets / radius).clamp(-_FARTHEST, _FARTHEST).float()
    # Blanks, so that even the smallest scan has enough neighbours to search.
    among = F.pad(torch.ones_like(xyz[:, 0]), (0, outliers.NEIGHBORS))[None] > 0
    xyz = F.pad(xyz, (0, 0, 0, outliers.NEIGHBORS))[None]
    return outliers.object_points(xyz, among)[0, : -outliers.NEIGHBORS]


def _median(values: Tensor) -> Tensor:
    """Along the first axis, in operations that ONNX has."""
    return values.topk(_length(values) // 2 + 1, 0, largest=False).values[-1]
