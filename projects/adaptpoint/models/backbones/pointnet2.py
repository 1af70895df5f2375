from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...errors import require
from ...registry import MODELS
from ..layers import Level, Pyramid, SetAbstraction, dense_stack, pool_cloud, unstack
from .base import Backbone, Encoding

# For each level, its scales: radius, points in a ball, widths.
_GROUPINGS = {
    "ssg": ([(0.2, 32, (64, 64, 128))], [(0.4, 64, (128, 128, 256))]),
    "msg": (
        [(0.1, 16, (32, 32, 64)), (0.2, 32, (64, 64, 128)), (0.4, 128, (64, 96, 128))],
        [(0.2, 32, (64, 64, 128)), (0.4, 64, (128, 128, 256)), (0.8, 128, (128, 128, 256))],
    ),
}


@MODELS.register_module()
class PointNet2(Backbone):
    """PointNet++ (Qi et al. 2017), with single-scale ("ssg") or multi-scale ("msg") grouping.

    `centers` are the two levels' point counts; None takes a half and then an eighth of the cloud.
    The first level sees offsets and the channels after xyz, and with `absolute_xyz` xyz as well.
    """

    def __init__(
        self,
        in_channels: int = 3,
        grouping: str = "ssg",
        centers: Sequence[int] | None = None,
        absolute_xyz: bool = True,
        bias: bool = False,
    ) -> None:
        require(grouping in _GROUPINGS, f"grouping must be 'ssg' or 'msg', not {grouping!r}")
        levels = _GROUPINGS[grouping]
        widths = [sum(scale[2][-1] for scale in scales) for scales in levels]
        super().__init__(in_channels, 1024, [in_channels, *widths])
        self.centers, self.first_feature = centers, 0 if absolute_xyz else 3
        self.stages = nn.ModuleList(
            nn.ModuleList(
                SetAbstraction(width, mlp, radius, k, bias=bias) for radius, k, mlp in scales
            )
            for width, scales in zip(
                [in_channels - self.first_feature, widths[0]], levels, strict=True
            )
        )
        self.summary = dense_stack([3 + widths[-1], 256, 512, 1024], bias=bias)

    def encode(self, cloud: Tensor) -> Encoding:
        counts = self.centers or [max(1, cloud.shape[1] // step) for step in (2, 8)]
        pyramid = Pyramid(cloud[..., :3], counts)
        levels = [Level(pyramid.xyz[0], cloud)]
        features = (
            cloud[..., self.first_feature :] if self.in_channels > self.first_feature else None
        )
        for scales, centers in zip(self.stages, pyramid.xyz[1:], strict=True):
            features = torch.cat(
                [scale(levels[-1].xyz, features, centers) for scale in scales.children()], -1
            )
            levels.append(Level(centers, features))
        return Encoding(pool_cloud(unstack(self.summary), torch.cat(levels[-1], -1)), levels)
