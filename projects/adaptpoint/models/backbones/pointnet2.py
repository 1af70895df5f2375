from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...errors import require
from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import Level, Pyramid, SetAbstraction, dense_stack, pool_cloud, unstack
from ..published import Layout, Rule, heads, rules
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
    """PointNet++ (Qi et al. 2017): two levels of MLPs over balls, and one over all that is left.

    Args:
        in_channels: The width of a point, xyz included.
        grouping: "ssg" for one radius on each level, "msg" for three.
        centers: The two levels' point counts. None takes a half and an eighth of the cloud.
        absolute_xyz: Whether the first level reads xyz, beside the offsets and the other channels.
        bias: Whether the layers have biases.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        grouping: str = "ssg",
        centers: Sequence[int] | None = None,
        absolute_xyz: bool = True,
        bias: bool = False,
        init_cfg: InitConfig = None,
    ) -> None:
        require(grouping in _GROUPINGS, f"grouping must be 'ssg' or 'msg', not {grouping!r}")
        levels = _GROUPINGS[grouping]
        widths = [sum(scale[2][-1] for scale in scales) for scales in levels]
        super().__init__(in_channels, 1024, [in_channels, *widths], init_cfg=init_cfg)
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

    def published_layouts(self) -> list[Layout]:
        return [
            Layout("ModelNet-C", _modelnet_c_rules()),
            Layout("OpenPoints", _openpoints_rules()),
        ]


def _modelnet_c_rules() -> list[Rule]:
    def layer(stem: str, target: str) -> list[Rule]:
        return rules.under(
            rf"model\.SA_modules\.{stem}\.", rules.dense("conv", r"normlayer\.bn", target)
        )

    return [
        *layer(r"([01])\.mlps\.(\d)\.layer(\d)", "backbone.stages.{0}.{1}.layers.{2}"),
        *layer(r"2\.mlps\.0\.layer(\d)", "backbone.summary.{0}"),
        *heads.MODELNET_C_HEAD,
    ]


def _openpoints_rules() -> list[Rule]:
    layer = r"encoder\.SA_modules\.{}\.local_aggregations\.0\.SA_CONFIG_operator\.convs\.(\d)"
    return [
        *rules.pair(layer.format("([01])"), "backbone.stages.{0}.0.layers.{1}"),
        *rules.pair(layer.format(2), "backbone.summary.{0}"),
        *heads.OPENPOINTS_HEAD,
    ]
