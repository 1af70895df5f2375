"""Clouds at several resolutions: going down by sampling, and back up by interpolation."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ... import ops
from .dense import Dense, dense_stack


class Level(NamedTuple):
    """A cloud at one resolution."""

    xyz: Tensor  # (B, M, 3)
    features: Tensor  # (B, M, C)


class Encoding(NamedTuple):
    """What a backbone returns."""

    pooled: Tensor  # (B, out_channels): the whole cloud
    levels: Sequence[Level] = ()  # per-point features, finest first
    penalty: Tensor | float = 0  # (B,): the backbone's term of the training loss


class Pyramid:
    """Nested farthest-point samples of a cloud: `xyz[0]` is the cloud, `xyz[n]` the n-th sample.

    Sampling a cloud that is already in farthest-point order gives its prefix, so one run serves
    every level.

    Args:
        xyz: The (B, N, 3) points.
        counts: Each sample's size, largest first. Past N, points repeat.
    """

    def __init__(self, xyz: Tensor, counts: Sequence[int]) -> None:
        self.picks = ops.farthest_point_sample(xyz, counts[0])
        ordered = ops.gather(xyz, self.picks)
        self.xyz = [xyz.contiguous(), *(ordered[:, :count].contiguous() for count in counts)]

    @classmethod
    def halving(cls, xyz: Tensor, levels: int) -> "Pyramid":
        """With `levels` samples, each of half as many points as the one before."""
        return cls(xyz, [max(1, xyz.shape[1] // 2**level) for level in range(1, levels + 1)])

    def kept(self, level: int, features: Tensor) -> Tensor:
        """Those of a level's features whose points are also in the next level."""
        if level == 0:
            return ops.gather(features, self.picks)
        return features[:, : self.xyz[level + 1].shape[1]]


class FeaturePropagation(Dense):
    """A `Dense` layer on [fine features, interpolated coarse features], for each fine point.

    Args:
        fine_channels, coarse_channels: The widths of the two levels.
        out_channels, bias: As in `Dense`.
        power: The three nearest coarse points weigh in with 1 / distance^power.
    """

    def __init__(
        self,
        fine_channels: int,
        coarse_channels: int,
        out_channels: int,
        power: float = 2,
        bias: bool = False,
    ) -> None:
        super().__init__(fine_channels + coarse_channels, out_channels, bias=bias)
        self.widths, self.power = [fine_channels, coarse_channels], power

    def forward(self, fine: Level, coarse: Level) -> Tensor:  # type: ignore[override]
        of_fine, of_coarse = self.linear.weight.split(self.widths, 1)
        # Interpolation is linear, so the coarse features are projected while they are few.
        projected = ops.linear(coarse.features, of_coarse)
        spread = ops.interpolate(projected, coarse.xyz, fine.xyz, self.power)
        skipped = ops.linear(fine.features, of_fine, self.linear.bias)
        return self.finish(skipped + spread.to(skipped.dtype))


class Upsampling(nn.Module):
    """An MLP on [fine features, interpolated coarse features], for each fine point.

    Args:
        fine_channels, coarse_channels: The widths of the two levels.
        widths: Those of the MLP's layers, which have biases.
    """

    def __init__(self, fine_channels: int, coarse_channels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.first = FeaturePropagation(fine_channels, coarse_channels, widths[0], bias=True)
        self.later = dense_stack(widths, bias=True)

    def forward(self, fine: Level, coarse: Level) -> Level:
        return Level(fine.xyz, self.later(self.first(fine, coarse)))


def with_category(xyz: Tensor, category: Tensor) -> Level:
    """(B, N, 3) points with the features [their cloud's (B, D) category, xyz]."""
    return Level(xyz, torch.cat([category[:, None].expand(-1, xyz.shape[1], -1), xyz], -1))
