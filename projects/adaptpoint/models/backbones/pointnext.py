from itertools import pairwise

import torch
from torch import Tensor, nn

from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import NO_ACTIVATION, Level, Linear, Pyramid, SetAbstraction, dense_stack
from ..published import Layout, Rule, heads, rules
from .base import Backbone, Encoding


@MODELS.register_module()
class PointNeXt(Backbone):
    """PointNeXt-S (Qian et al. 2022). Each stage halves the points and doubles the width.

    Args:
        in_channels: The width of a point, xyz included.
        width: That of the first level, which has every point.
        stages: The number of further levels.
        radius: That of the first stage's balls.
        radius_growth: Its factor from one stage to the next.
        neighbors: The most points in a ball.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        width: int = 32,
        stages: int = 4,
        radius: float = 0.15,
        radius_growth: float = 1.5,
        neighbors: int = 32,
        init_cfg: InitConfig = None,
    ) -> None:
        widths = [width * 2**level for level in range(stages + 1)]
        top = widths[-1]
        super().__init__(in_channels, top, widths, init_cfg=init_cfg)
        self.stem = nn.Linear(in_channels, width)
        self.stages, self.shortcuts = nn.ModuleList(), nn.ModuleList()
        for stage, (narrow, wide) in enumerate(pairwise(widths)):
            reach = radius * radius_growth**stage
            self.stages.append(
                SetAbstraction(narrow, (narrow, wide), reach, neighbors, reach, NO_ACTIVATION)
            )
            self.shortcuts.append(Linear(narrow, wide))
        self.summary = dense_stack([3 + top, top, top])

    def encode(self, cloud: Tensor) -> Encoding:
        pyramid = Pyramid.halving(cloud[..., :3], len(self.stages))
        levels = [Level(pyramid.xyz[0], self.stem(cloud))]
        for level, (stage, shortcut) in enumerate(zip(self.stages, self.shortcuts, strict=True)):
            (xyz, features), centers = levels[-1], pyramid.xyz[level + 1]
            residual = shortcut(pyramid.kept(level, features))
            levels.append(Level(centers, (stage(xyz, features, centers) + residual).relu_()))
        return Encoding(self.summary(torch.cat(levels[-1], -1)).amax(1), levels)

    def published_layouts(self) -> list[Layout]:
        encoder = [Rule(r"0\.0\.convs\.0\.0", "backbone.stem")]
        for stage in range(len(self.stages)):
            stem = rf"{stage + 1}\.0\."
            encoder += rules.pair(stem + r"convs\.(\d)", f"backbone.stages.{stage}.layers.{{0}}")
            encoder.append(Rule(stem + r"skipconv\.0", f"backbone.shortcuts.{stage}"))
        encoder += rules.pair(rf"{len(self.stages) + 1}\.0\.convs\.(\d)", "backbone.summary.{0}")
        encoder = rules.under(r"encoder\.encoder\.", encoder)
        return [Layout("OpenPoints", encoder + heads.OPENPOINTS_HEAD)]
