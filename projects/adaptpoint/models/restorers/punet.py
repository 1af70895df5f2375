"""PU-Net (Yu et al. 2018), as DUP-Net uses it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ... import ops
from ...registry import MODELS
from ..layers import Level, Linear, Pyramid
from ..layers.edges import listed_edges
from ..published import Layout, Rule
from .base import PointRestorer

_RADII = (0.05, 0.1, 0.2, 0.3)
_WIDTHS = ((32, 32, 64), (64, 64, 128), (128, 128, 256), (256, 256, 512))
_NEIGHBORS, _SPREAD_WIDTH = 32, 64


def _linears(widths: Sequence[int]) -> nn.ModuleList:
    return nn.ModuleList(Linear(a, b) for a, b in pairwise(widths))


class _Stage(nn.Module):
    """A set abstraction of three layers without norms."""

    def __init__(self, in_channels: int, widths: Sequence[int], radius: float) -> None:
        super().__init__()
        self.layers, self.radius = _linears([3 + in_channels, *widths]), radius

    def forward(self, level: Level, centers: Tensor) -> Level:
        first, second, third = self.layers
        ends, starts, rows = listed_edges(
            ops.ball_query(level.xyz, centers, self.radius, _NEIGHBORS)
        )
        with ops.without_autocast(centers):  # the offsets are differences of these
            sources = first(torch.cat([level.xyz, level.features], 2))
            targets = F.linear(centers, first.weight[:, :3])  # type: ignore[index]
        edges = ops.gather(sources, ends).sub_(ops.gather(targets, starts)).relu_()
        edges = third(second(edges).relu_())
        return Level(centers, ops.neighbor_max(edges, rows).relu())


@MODELS.register_module()
class PUNet(PointRestorer):
    """DUP-Net's network: (B, N, 3) points to (B, 4N, 3), where row bN + i is branch b at point i.

    Args:
        **options: Those of `TaskModel`.
    """

    defense, upsampling = "dup-net", 4

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        channels = [0, *(widths[-1] for widths in _WIDTHS)]
        self.stages = nn.ModuleList(map(_Stage, channels, _WIDTHS, _RADII))
        self.spreads = nn.ModuleList(Linear(width, _SPREAD_WIDTH) for width in channels[2:])
        joined = 3 + channels[1] + len(self.spreads) * _SPREAD_WIDTH
        self.branches = nn.ModuleList(_linears([joined, 256, 128]) for _ in range(self.upsampling))
        self.head = _linears([128, 64, 3])

    def restore(self, xyz: Tensor, branches: int | None = None) -> Tensor:
        """With `branches`, only the first so many of the four give their points."""
        counts = [max(1, xyz.shape[1] // 2**stage) for stage in range(len(self.stages))]
        levels = [Level(xyz, xyz[..., :0])]
        for stage, centers in zip(self.stages, Pyramid(xyz, counts).xyz[1:], strict=True):
            levels.append(stage(levels[-1], centers))
        # Interpolation is linear, so the coarse features are projected while they are few.
        spread = [
            ops.interpolate(layer(level.features), level.xyz, xyz).relu()
            for layer, level in zip(self.spreads, levels[2:], strict=True)
        ]
        # The first stage's rows stay in the order of sampling: the published weights learned so.
        joined = torch.cat([xyz, levels[1].features, *spread], 2)
        return torch.cat([self._drawn(branch, joined) for branch in self.branches[:branches]], 1)

    def _drawn(self, branch: Any, features: Tensor) -> Tensor:
        for layer in (*branch, self.head[0]):
            features = layer(features).relu_()
        return self.head[1](features)

    def published_layouts(self) -> list[Layout]:
        rules = [
            Rule(r"SA_modules\.(\d)\.mlps\.0\.layer(\d)\.conv", "stages.{0}.layers.{1}"),
            Rule(r"FP_Modules\.(\d)\.mlp\.layer0\.conv", "spreads.{0}"),
            Rule(r"FC_Modules\.(\d)\.layer(\d)\.conv", "branches.{0}.{1}"),
            Rule(r"pcd_layer\.(\d)\.layer0\.conv", "head.{0}"),
        ]
        return [Layout("IF-Defense", rules)]
