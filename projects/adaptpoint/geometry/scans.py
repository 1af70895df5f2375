"""From a scan of any size, units and place to the cloud that a network is given."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..errors import require
from ..ops import farthest_point_sample, gather
from .frames import normalize

_Y_UP = {"x": [1, 0, 2], "y": [0, 1, 2], "z": [0, 2, 1]}  # the swap that ModelNet's releases used
_CANDIDATES_PER_POINT = 4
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
    """`count` evenly spread points of (B, N, 3) scans, y up, whatever the points' order.

    Farthest-point sampling runs on a scattered subset, since on all of a large scan it would pick
    little but its stray points. A small scan repeats. Without `unit_ball` it keeps its units.
    """
    steps, step = grid_steps(y_up(xyz, up_axis))
    # A tensor, so that an exported graph keeps the number of points free.
    size: Any = torch.as_tensor(xyz.shape[1]).clamp_max(_CANDIDATES_PER_POINT * count)
    candidates = scattered_keys(steps).topk(size, largest=False).indices
    positions = steps.gather(1, candidates[..., None].expand(-1, -1, 3)).float()
    picks = farthest_point_sample(positions, count)
    sampled = gather(positions, picks)
    return Sample(
        normalize(sampled) if unit_ball else sampled * step.float(), candidates.gather(1, picks)
    )
