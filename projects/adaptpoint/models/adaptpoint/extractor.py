"""The imitator's feature extractor (section 3.1 of the paper)."""

import torch
from torch import Tensor, nn

from ... import ops
from ..layers import Dense, Level, Pyramid

NEIGHBORS = 24


class EncoderStage(nn.Module):
    """Widens every point, then takes max over a ball of α ⊙ (fⱼ − fᵢ) + β at the kept points.

    Args:
        in_channels: The width C of its (B, N, C) input. The output is (B, N / 2, 2C).
        radius: The ball's.
    """

    def __init__(self, in_channels: int, radius: float) -> None:
        super().__init__()
        self.widen = Dense(in_channels, 2 * in_channels)
        self.gain = nn.Parameter(torch.ones(2 * in_channels))
        self.shift = nn.Parameter(torch.zeros(2 * in_channels))
        self.radius = radius

    def forward(self, features: Tensor, pyramid: Pyramid, level: int) -> Tensor:
        scaled = self.widen(features) * self.gain
        index = ops.ball_query(pyramid.xyz[level], pyramid.xyz[level + 1], self.radius, NEIGHBORS)
        return ops.neighbor_max(scaled, index) - pyramid.kept(level, scaled) + self.shift


class FeatureExtractor(nn.Module):
    """Maps (B, N, 3) clouds to levels, finest first. Each has half the points and twice the width.

    Args:
        width: That of the first level, which has every point.
        stages: The number of further levels.
        radius: That of the first stage's balls. It doubles from stage to stage.
    """

    def __init__(self, width: int = 64, stages: int = 4, radius: float = 0.1) -> None:
        super().__init__()
        self.widths = [width * 2**level for level in range(stages + 1)]
        self.stem = Dense(3, width)
        self.stages = nn.ModuleList(
            EncoderStage(self.widths[n], radius * 2**n) for n in range(stages)
        )

    def forward(self, xyz: Tensor) -> list[Level]:
        pyramid = Pyramid.halving(xyz, len(self.stages))
        features = [self.stem(xyz)]
        for level, stage in enumerate(self.stages):
            features.append(stage(features[-1], pyramid, level))
        return [Level(*pair) for pair in zip(pyramid.xyz, features, strict=True)]
