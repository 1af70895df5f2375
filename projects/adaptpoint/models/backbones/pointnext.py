import torch
from torch import Tensor, nn

from ...registry import MODELS
from ..layers import NO_ACTIVATION, Level, Linear, Pyramid, SetAbstraction, dense_stack
from .base import Backbone, Encoding


@MODELS.register_module()
class PointNeXt(Backbone):
    """PointNeXt-S (Qian et al. 2022). Each stage halves the points and doubles the width."""

    def __init__(
        self,
        in_channels: int = 3,
        width: int = 32,
        stages: int = 4,
        radius: float = 0.15,
        radius_growth: float = 1.5,
        neighbors: int = 32,
    ) -> None:
        top = width << stages
        super().__init__(in_channels, top, [width << level for level in range(stages + 1)])
        self.stem = nn.Linear(in_channels, width)
        self.stages, self.shortcuts = nn.ModuleList(), nn.ModuleList()
        for stage in range(stages):
            c, r = width << stage, radius * radius_growth**stage
            self.stages.append(SetAbstraction(c, (c, 2 * c), r, neighbors, r, NO_ACTIVATION))
            self.shortcuts.append(Linear(c, 2 * c))
        self.summary = dense_stack([3 + top, top, top])

    def encode(self, cloud: Tensor) -> Encoding:
        pyramid = Pyramid.halving(cloud[..., :3], len(self.stages))
        levels = [Level(pyramid.xyz[0], self.stem(cloud))]
        for level, (stage, shortcut) in enumerate(zip(self.stages, self.shortcuts, strict=True)):
            (xyz, features), centers = levels[-1], pyramid.xyz[level + 1]
            residual = shortcut(pyramid.kept(level, features))
            levels.append(Level(centers, (stage(xyz, features, centers) + residual).relu_()))
        return Encoding(self.summary(torch.cat(levels[-1], -1)).amax(1), levels)
