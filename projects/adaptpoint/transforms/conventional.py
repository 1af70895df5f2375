"""The usual random augmentations. Every cloud of a batch has its own draws."""

import math

import torch

from ..batch import Batch, rotate_clouds, stretch_clouds, take_points, with_xyz, xyz_of
from ..errors import require
from ..geometry import frames
from ..geometry.draws import Draws
from ..registry import TRANSFORMS
from .base import CloudTransform


@TRANSFORMS.register_module()
class ShufflePoints(CloudTransform):
    """Put each cloud's points in a random order.

    Args:
        count: how many of them to keep at most. None keeps all.
    """

    def __init__(self, count: int | None = None) -> None:
        require(count is None or count > 0, f"ShufflePoints needs count > 0, not {count}")
        self.count = count

    def apply(self, batch: Batch) -> Batch:
        points = batch["points"]
        return take_points(batch, Draws(points).permutations(*points.shape[:2])[:, : self.count])


@TRANSFORMS.register_module()
class RandomScale(CloudTransform):
    """Scale about the origin by factors from U(low, high). Declared directions turn as normals.

    Args:
        low: the smallest factor.
        high: the largest.
        isotropic: whether one factor serves all three axes.
    """

    def __init__(self, low: float, high: float, isotropic: bool = False) -> None:
        require(0 < low <= high, f"RandomScale needs 0 < low <= high, not {low} and {high}")
        self.low, self.high, self.isotropic = low, high, isotropic

    def apply(self, batch: Batch) -> Batch:
        xyz, axes = xyz_of(batch), 1 if self.isotropic else 3
        factors = Draws(xyz).uniform(len(xyz), 1, axes, low=self.low, high=self.high)
        return with_xyz(batch, xyz * factors) if self.isotropic else stretch_clouds(batch, factors)


@TRANSFORMS.register_module()
class RandomShift(CloudTransform):
    """Move each cloud by U(−limit, limit) along each axis.

    Args:
        limit: in the cloud's units.
    """

    def __init__(self, limit: float) -> None:
        require(limit >= 0, f"RandomShift needs limit >= 0, not {limit}")
        self.limit = limit

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        return with_xyz(batch, xyz + Draws(xyz).within(len(xyz), 1, 3, limit=self.limit))


@TRANSFORMS.register_module()
class RandomTurn(CloudTransform):
    """Rotate about the up axis, y, by U(−degrees, degrees). Declared directions turn too.

    Args:
        degrees: the largest angle. 180 allows every heading.
    """

    def __init__(self, degrees: float = 180) -> None:
        require(degrees >= 0, f"RandomTurn needs degrees >= 0, not {degrees}")
        self.degrees = degrees

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        angles = torch.zeros_like(xyz[:, 0])
        angles[:, frames.UP] = Draws(xyz).within(len(xyz), limit=math.radians(self.degrees))
        return rotate_clouds(batch, angles)


@TRANSFORMS.register_module()
class RandomTilt(CloudTransform):
    """Rotate about each axis by a small normally distributed angle. Declared directions turn too.

    Args:
        deviation: the angles' standard deviation, in radians.
        limit: angles are clipped to ±limit.
    """

    def __init__(self, deviation: float = 0.06, limit: float = 0.18) -> None:
        require(min(deviation, limit) >= 0, "RandomTilt needs deviation >= 0 and limit >= 0")
        self.deviation, self.limit = deviation, limit

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        angles = Draws(xyz).normal(len(xyz), 3, deviation=self.deviation)
        return rotate_clouds(batch, angles.clamp(-self.limit, self.limit))


@TRANSFORMS.register_module()
class RandomJitter(CloudTransform):
    """Add normally distributed noise to every coordinate.

    Args:
        deviation: its standard deviation, in the cloud's units.
        limit: the noise is clipped to ±limit.
    """

    def __init__(self, deviation: float = 0.01, limit: float = 0.05) -> None:
        require(min(deviation, limit) >= 0, "RandomJitter needs deviation >= 0 and limit >= 0")
        self.deviation, self.limit = deviation, limit

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        noise = Draws(xyz).normal(*xyz.shape, deviation=self.deviation)
        return with_xyz(batch, noise.clamp_(-self.limit, self.limit).add_(xyz))


@TRANSFORMS.register_module()
class RandDrop(CloudTransform):
    """Overwrite some of each cloud's points with its first point, so that their number stays.

    Args:
        max_share: each cloud loses a share from U(0, max_share).
    """

    def __init__(self, max_share: float = 0.875) -> None:
        require(0 <= max_share <= 1, f"RandDrop needs max_share between 0 and 1, not {max_share}")
        self.max_share = max_share

    def apply(self, batch: Batch) -> Batch:
        clouds, count, _ = batch["points"].shape
        draws = Draws(batch["points"])
        kept = draws.uniform(clouds, count) >= draws.uniform(clouds, 1, high=self.max_share)
        return take_points(batch, torch.arange(count, device=kept.device).where(kept, 0))


@TRANSFORMS.register_module()
class ConvDA(CloudTransform):
    """The RSMix paper's conventional augmentations, each a switch, in the order of its code.

    The points are shuffled whenever any switch is on.

    Args:
        rotate: whether to apply `RandomTurn` and `RandomTilt`.
        scale: the lowest and highest factor of an isotropic `RandomScale`, or None.
        shift: the limit of `RandomShift`, or None.
        jitter: the limit of `RandomJitter`, whose deviation is 0.01, or None.
        drop: whether to apply `RandDrop`.
    """

    def __init__(
        self,
        rotate: bool = False,
        scale: tuple[float, float] | None = None,
        shift: float | None = None,
        jitter: float | None = None,
        drop: bool = False,
    ) -> None:
        self.steps: list[CloudTransform] = []
        if rotate:
            self.steps += [RandomTurn(), RandomTilt()]
        if scale:
            self.steps.append(RandomScale(*scale, isotropic=True))
        if shift:
            self.steps.append(RandomShift(shift))
        if jitter:
            self.steps.append(RandomJitter(limit=jitter))
        if self.steps or drop:
            self.steps.append(ShufflePoints())
        if drop:
            self.steps.append(RandDrop())

    def apply(self, batch: Batch) -> Batch:
        for step in self.steps:
            batch = step.apply(batch)
        return batch
