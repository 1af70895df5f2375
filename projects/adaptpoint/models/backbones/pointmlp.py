"""PointMLP (Ma et al. 2022), as its part segmenter has it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ... import ops
from ...errors import require
from ...registry import MODELS
from ..decoders import Decoder
from ..initialization import InitConfig
from ..layers import (
    NO_ACTIVATION,
    Dense,
    FeaturePropagation,
    Level,
    Pyramid,
    edge_differences,
    nearest,
    normalize_ends,
    pool_cloud,
    unstack,
)
from ..published import Layout, Rule, rules
from .base import Backbone, Encoding

_POOLED = 64


class Residual(nn.Module):
    """Two layers and a shortcut, on (..., width) features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Dense(width, width, bias=True)
        self.second = Dense(width, width, NO_ACTIVATION, bias=True)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.second(self.first(features))).relu_()


def _residuals(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(Residual(width) for _ in range(count)))


class GeometricStage(nn.Module):
    """Residual layers on each center's neighbours, a max, and more of them. It doubles the width.

    The first layer reads [α ⊙ d / σ + β, fᵢ], where d = [fⱼ − fᵢ, Δ] and σ is the deviation of all
    of a cloud's d. It and σ are computed from the points, without d.

    Args:
        in_channels: The width of f.
        neighbors: The number of nearest points that each center gathers.
    """

    def __init__(self, in_channels: int, neighbors: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(in_channels + 3))
        self.shift = nn.Parameter(torch.zeros(in_channels + 3))
        self.widen = Dense(2 * in_channels + 3, 2 * in_channels, bias=True)
        self.before, self.after = _residuals(2 * in_channels, 2), _residuals(2 * in_channels, 2)
        self.widths, self.neighbors = [in_channels + 3, in_channels], neighbors

    def forward(self, level: Level, centers: Level) -> Level:
        """`centers` are some of the level's points, with their features."""
        index = nearest(level.xyz, self.neighbors, centers.xyz)
        with ops.without_autocast(level.xyz):  # d is a difference of these
            ends = self._project(level, centers, index)
        edges = edge_differences(*normalize_ends(self.widen, *ends, index), index)
        pooled = self.before(self.widen.activate(edges)).max(2).values
        return Level(centers.xyz, self.after(pooled))

    def _project(self, level: Level, centers: Level, index: Tensor) -> tuple[Tensor, Tensor]:
        center_features = centers.features.to(level.xyz.dtype)
        ends = torch.cat([level.features.to(level.xyz.dtype), level.xyz], -1)
        starts = torch.cat([center_features, centers.xyz], -1)
        middle = ends.detach().mean(1, keepdim=True)  # taken off both, it leaves d as it is
        ends, starts = ends - middle, starts - middle
        scale = self.gain / (_deviation(ends, starts, index) + 1e-5)[:, None, None]
        of_difference, of_center = self.widen.linear.weight.split(self.widths, 1)
        sources = ops.linear(ends * scale, of_difference)
        targets = ops.linear(starts * scale - self.shift, of_difference)
        return sources, targets - ops.linear(center_features, of_center)


def _deviation(ends: Tensor, starts: Tensor, index: Tensor) -> Tensor:
    """(B,): the unbiased deviation of all entries of ends[j] − starts[i], over a cloud's edges."""
    k = index.shape[2]
    ones = torch.ones_like(index, dtype=ends.dtype)
    end_sums = ops.neighbor_sum(ends, index, ones)
    end_squares = ops.neighbor_sum(ends.square().sum(2, keepdim=True), index, ones)
    total = (end_sums - k * starts).sum((1, 2))
    squares = end_squares.sum((1, 2)) + (starts * (k * starts - 2 * end_sums)).sum((1, 2))
    count = index.shape[1] * k * ends.shape[2]
    return ((squares - total.square() / count) / (count - 1)).clamp_min(1e-12).sqrt()


@MODELS.register_module()
class PointMLP(Backbone):
    """Residual MLPs on ever smaller samples. The 64 pooled features draw on every level.

    Args:
        in_channels: The width of a point, xyz included.
        width: That of the first level, which has every point. Each further one doubles it.
        centers: The point counts of the further levels.
        neighbors: The number of nearest points that each center gathers.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        width: int = 64,
        centers: Sequence[int] = (512, 128, 32, 8),
        neighbors: int = 32,
        init_cfg: InitConfig = None,
    ) -> None:
        widths = [width * 2**level for level in range(len(centers) + 1)]
        super().__init__(in_channels, _POOLED, widths, neighbors, init_cfg=init_cfg)
        self.stem = Dense(in_channels, width, bias=True)
        self.stages = nn.ModuleList(GeometricStage(narrow, neighbors) for narrow in widths[:-1])
        self.summaries = nn.ModuleList(
            Dense(channels, _POOLED, bias=True) for channels in reversed(widths)
        )
        self.summary = Dense(len(widths) * _POOLED, _POOLED, bias=True)
        self.centers = centers

    def encode(self, cloud: Tensor) -> Encoding:
        pyramid = Pyramid(cloud[..., :3], self.centers)
        levels = [Level(pyramid.xyz[0], self.stem(cloud))]
        for number, stage in enumerate(self.stages):
            centers = Level(pyramid.xyz[number + 1], pyramid.kept(number, levels[-1].features))
            levels.append(stage(levels[-1], centers))
        maxima = [
            pool_cloud([layer], level.features)
            for layer, level in zip(unstack(self.summaries), reversed(levels), strict=True)
        ]
        return Encoding(self.summary(torch.cat(maxima, -1)), levels)

    def published_layouts(self) -> list[Layout]:
        stage, step = "backbone.stages.{0}", "head.decoder.{}.{{0}}"
        found = [
            *rules.pair(r"embedding\.net", "backbone.stem"),
            Rule(r"local_grouper_list\.(\d)\.affine_alpha", f"{stage}.gain"),
            Rule(r"local_grouper_list\.(\d)\.affine_beta", f"{stage}.shift"),
            *rules.pair(r"pre_blocks_list\.(\d)\.transfer\.net", f"{stage}.widen"),
            *_residual_rules(r"pre_blocks_list\.(\d)", f"{stage}.before"),
            *_residual_rules(r"pos_blocks_list\.(\d)", f"{stage}.after"),
            *rules.pair(r"gmp_map_list\.(\d)\.net", "backbone.summaries.{0}"),
            *rules.pair(r"gmp_map_end\.net", "backbone.summary"),
            *rules.pair(r"decode_list\.(\d)\.fuse\.net", step.format("propagations")),
            *_residual_rules(r"decode_list\.(\d)\.extraction", step.format("refinements")),
            *rules.pair(r"cls_map\.0\.net", "head.category"),
            *rules.pair(r"cls_map\.1\.net", "head.category.later.0"),
            *rules.pair("classifier", "head.fusion"),
            Rule(r"classifier\.4", "head.output"),
        ]
        return [Layout("part segmentation", found)]


@MODELS.register_module()
class PointMLPDecoder(Decoder):
    """On each finer level: a layer on [its features, the interpolated ones], and residual layers.

    Args:
        level_channels: The widths of the backbone's levels, finest first.
        widths: Those of the steps, coarsest first. There is one step fewer than levels.
        blocks: The number of `Residual` blocks in each.
    """

    def __init__(
        self,
        level_channels: Sequence[int],
        widths: Sequence[int] = (512, 256, 128, 128),
        blocks: int = 4,
    ) -> None:
        super().__init__(widths[-1])
        top, *finer = reversed(level_channels)
        require(len(widths) == len(finer), f"PointMLPDecoder needs {len(finer)} widths here")
        self.propagations = nn.ModuleList(
            FeaturePropagation(fine, coarse, width, bias=True)
            for fine, coarse, width in zip(finer, [top, *widths], widths, strict=False)
        )
        self.refinements = nn.ModuleList(_residuals(width, blocks) for width in widths)

    def forward(self, encoding: Encoding, xyz: Tensor, category: Tensor) -> Tensor:
        decoded, *finer = reversed(encoding.levels)
        for fine, propagate, refine in zip(finer, self.propagations, self.refinements, strict=True):
            decoded = Level(fine.xyz, refine(propagate(fine, decoded)))
        return decoded.features


def _residual_rules(stem: str, target: str) -> list[Rule]:
    """`stem` has one group."""
    return [
        *rules.pair(rf"{stem}\.operation\.(\d)\.net1", f"{target}.{{1}}.first"),
        *rules.pair(rf"{stem}\.operation\.(\d)\.net2", f"{target}.{{1}}.second"),
    ]
