"""The usual random augmentations. Every cloud of a batch has its own draws."""

import math

import torch

from ..batch import Batch, take_points, with_xyz, xyz_of
from ..errors import require
from ..geometry import frames
from ..geometry.draws import Draws
from ..registry import TRANSFORMS
from .base import CloudTransform


@TRANSFORMS.register_module()
class ShufflePoints(CloudTransform):
    def apply(self, batch: Batch) -> Batch:
        points = batch["points"]
        return take_points(batch, Draws(points).permutations(*points.shape[:2]))


@TRANSFORMS.register_module()
class RandomScale(CloudTransform):
    """Scale by U(low, high): each axis by its own factor, or with `isotropic` all by one."""

    def __init__(self, low: float, high: float, isotropic: bool = False) -> None:
        require(0 < low <= high, f"RandomScale needs 0 < low <= high, not {low} and {high}")
        self.low, self.high, self.isotropic = low, high, isotropic

    def apply(self, batch: Batch) -> Batch:
        xyz, axes = xyz_of(batch), 1 if self.isotropic else 3
        return with_xyz(
            batch, xyz * Draws(xyz).uniform(len(xyz), 1, axes, low=self.low, high=self.high)
        )


@TRANSFORMS.register_module()
class RandomShift(CloudTransform):
    """Move by U(−limit, limit) along each axis."""

    def __init__(self, limit: float) -> None:
        require(limit >= 0, f"RandomShift needs limit >= 0, not {limit}")
        self.limit = limit

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        return with_xyz(batch, xyz + Draws(xyz).within(len(xyz), 1, 3, limit=self.limit))


@TRANSFORMS.register_module()
class RandomTurn(CloudTransform):
    """Rotate about the up axis by U(−degrees, degrees)."""

    def __init__(self, degrees: float = 180) -> None:
        require(degrees >= 0, f"RandomTurn needs degrees >= 0, not {degrees}")
        self.degrees = degrees

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        angles = torch.zeros_like(xyz[:, 0])
        angles[:, frames.UP] = Draws(xyz).within(len(xyz), limit=math.radians(self.degrees))
        return with_xyz(batch, frames.rotate(xyz, angles))
