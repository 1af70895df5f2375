import math

import torch
from torch import Tensor

from ..batch import Batch, warp_clouds, xyz_of
from ..errors import require
from ..geometry.deformation import Deformation, Warp, random_warp
from ..geometry.draws import Draws
from ..geometry.frames import unit_ball_frame
from ..ops import farthest_point_sample, gather
from ..registry import TRANSFORMS
from .base import CloudTransform
from .forms import is_scene


@TRANSFORMS.register_module()
class PointWOLF(CloudTransform):
    """Smoothly blended random local transformations (Kim et al. 2021).

    The ranges suit clouds in the unit ball. Declared directions turn as the surface's normals.

    Args:
        anchors: how many points each get a transformation of their own.
        max_degrees: the largest rotation about each axis.
        max_scale: the largest stretch along each axis. The smallest is 1.
        max_shift: the largest move along each axis.
        bandwidth: the standard deviation of the Gaussian that blends the transformations.
        sampling: picks the anchors: "fps" from a random start, or "random".
        unit_ball: whether the result is normalised. Otherwise a cloud is deformed in proportion to
            its size, and keeps its centroid and radius.
    """

    def __init__(
        self,
        anchors: int = 4,
        max_degrees: float = 10,
        max_scale: float = 3,
        max_shift: float = 0.25,
        bandwidth: float = 0.5,
        sampling: str = "fps",
        unit_ball: bool = True,
    ) -> None:
        require(anchors > 0 and bandwidth > 0, "PointWOLF needs anchors > 0 and bandwidth > 0")
        require(
            max_degrees >= 0 and max_scale >= 1 and max_shift >= 0,
            "PointWOLF needs max_degrees >= 0, max_scale >= 1 and max_shift >= 0",
        )
        require(
            sampling in ("fps", "random"), f"sampling must be 'fps' or 'random', not {sampling!r}"
        )
        self.anchors, self.sampling = anchors, sampling
        self.bandwidth, self.unit_ball = bandwidth, unit_ball
        self.max_degrees, self.max_scale, self.max_shift = max_degrees, max_scale, max_shift

    def apply(self, batch: Batch) -> Batch:
        xyz = xyz_of(batch)
        if self.unit_ball and not is_scene(batch):
            warp = self._drawn(xyz)
            return warp_clouds(batch, warp.deformed(), warp)
        center, radius = unit_ball_frame(xyz)
        warp = self._drawn((xyz - center) / radius)
        return warp_clouds(batch, warp.deformed() * radius + center, warp)

    def _drawn(self, xyz: Tensor) -> Warp:
        draws, shape = Draws(xyz), (len(xyz), self.anchors, 3)
        anchors = gather(xyz, draws.integers(*shape[:2], below=xyz.shape[1]))
        if self.sampling == "fps":
            started = torch.cat([anchors[:, :1], xyz], 1)
            anchors = gather(started, farthest_point_sample(started, self.anchors))
        deformation = Deformation(
            anchors,
            draws.within(*shape, limit=math.radians(self.max_degrees)),
            draws.uniform(*shape, low=1, high=self.max_scale),
            draws.within(*shape, limit=self.max_shift),
        )
        return random_warp(xyz, deformation, draws, self.bandwidth)
