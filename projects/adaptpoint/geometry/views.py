"""What a depth camera or a LiDAR sees of a bare cloud. Both stand in for casting rays at a mesh."""

import math

import numpy as np
import torch
from torch import Tensor

from .frames import UP

_FLIP_RADIUS = 30  # in distances of the farthest point
_BAND = math.radians(1)


def camera_positions(distance: float, azimuth: Tensor, elevation: Tensor) -> Tensor:
    """(B, 1, 3) places at `distance` from the origin, for (B, 1) angles in radians."""
    level = elevation.cos()
    return distance * torch.stack(
        [azimuth.sin() * level, elevation.sin(), azimuth.cos() * level], 2
    )


def visible(xyz: Tensor, cameras: Tensor) -> Tensor:
    """Hidden point removal (Katz et al. 2007). It runs on the CPU, whatever the clouds' device.

    Args:
        xyz: (B, N, 3) clouds.
        cameras: (B, 1, 3) places outside them.

    Returns:
        (B, N), true for the points in sight: at least one of each cloud.
    """
    from scipy.spatial import ConvexHull, QhullError  # slow to import, and seldom needed

    rays = (xyz - cameras).detach().cpu().double()
    ranges = rays.norm(dim=2, keepdim=True)
    flipped = rays * (2 * _FLIP_RADIUS * ranges.amax(1, keepdim=True) / ranges - 1)
    seen = np.zeros((len(xyz), xyz.shape[1] + 1), bool)
    for row, images in zip(seen, torch.nn.functional.pad(flipped, (0, 0, 0, 1)), strict=True):
        try:
            row[ConvexHull(images.numpy()).simplices] = True
        except QhullError:  # a line, a plane seen edge-on or a point or two, which hide nothing
            row[:] = True
    return torch.from_numpy(seen[:, :-1]).to(xyz.device)


def scan_lines(xyz: Tensor, cameras: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """Splits a view into bands one degree high, and snaps each point to the middle of its band.

    Args:
        xyz: (B, N, 3) clouds.
        cameras: (B, 1, 3) places of the sensor.
        seen: (B, N), the points in sight. The bands start at the highest of them.

    Returns:
        The moved (B, N, 3) points, which keep their range and azimuth, and a (B, N) mask of those
        in sight that were in the middle half of a band (or of all in sight, if none was).
    """
    rays = xyz - cameras
    ranges = rays.norm(dim=2)
    polar = (rays[..., UP] / ranges).clamp(-1, 1).acos()
    highest = polar.masked_fill(~seen, math.pi).amin(1, keepdim=True)
    bands = (polar - highest) / _BAND
    hit = seen & ((bands % 1 - 0.5).abs() <= 0.25)
    snapped = highest + (bands.floor() + 0.5) * _BAND
    moved = rays * (snapped.sin() / polar.sin())[..., None]
    moved[..., UP] = ranges * snapped.cos()
    return moved + cameras, hit.where(hit.any(1, keepdim=True), seen)
