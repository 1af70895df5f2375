"""A small encoder whose cost is products on single points, and not on the edges between them."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from ... import ops
from ...errors import require
from ...registry import MODELS
from ..layers import NO_ACTIVATION, Dense, Level, Linear, Pyramid
from .base import Backbone, Encoding

# Gains that bring offsets within a patch, offsets between patches and positions near unit size.
_PATCH_GAIN, _MERGE_GAIN, _POSITION_GAIN = 13, 7, 3
_MERGED_NEIGHBORS = 8


class _PatchEmbedding(nn.Module):
    """Each center's features: the shape of the points around it, plus its own channels."""

    def __init__(self, in_channels: int, hidden: int, width: int) -> None:
        super().__init__()
        self.offsets = nn.Linear(3, hidden)
        self.shape = Dense(hidden, width, NO_ACTIVATION)
        self.position = nn.Linear(in_channels, width)

    def forward(self, xyz: Tensor, centers: Tensor, index: Tensor) -> Tensor:
        with ops.without_autocast(xyz):  # the offsets are differences of these
            weight = self.offsets.weight * _PATCH_GAIN
            sources, targets = F.linear(xyz, weight), F.linear(centers[..., :3], weight)
            maxima = ops.edge_mlp_max(
                sources, targets - self.offsets.bias, index, self.shape.linear.weight
            )[0]
        position = self.position(centers * _POSITION_GAIN)
        return self.shape.finish(maxima.to(position.dtype)) + position


class _Block(nn.Module):
    """Adds max over neighbours j of W(fⱼ − fᵢ), and then an MLP of the point's own features."""

    def __init__(self, width: int, expansion: int) -> None:
        super().__init__()
        self.contrast = Dense(width, width, NO_ACTIVATION)
        self.expand = Dense(width, width * expansion)
        self.reduce = Linear(width * expansion, width)
        nn.init.constant_(self.contrast.norm.weight, 0.3)

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        projected = ops.linear(features, self.contrast.linear.weight)
        maxima = ops.neighbor_max(projected, index).to(projected.dtype)
        features = features + self.contrast.finish(maxima - projected)
        return features + self.reduce(self.expand(features))


class _Merge(nn.Module):
    """Pools a level's features and offsets into its first points, which form the next level."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.pooled = Dense(in_channels, width, NO_ACTIVATION)
        self.offsets = nn.Linear(3, width, bias=False)
        self.shortcut = Linear(in_channels, width)

    def forward(self, level: Level, index: Tensor) -> Tensor:
        count = index.shape[1]
        places = self.offsets(level.xyz * _MERGE_GAIN)
        sources = ops.linear(level.features, self.pooled.linear.weight) + places
        maxima = ops.neighbor_max(sources, index).to(sources.dtype) - places[:, :count]
        return self.pooled.finish(maxima + self.shortcut(level.features[:, :count]))


@MODELS.register_module()
class PointLite(Backbone):
    """Encodes local shape once, and then mixes neighbours as DeLA does (Chen et al. 2023).

    Neighbourhoods are nearest points, so they follow the density. The pooled features are the mean
    of the last level's. It suits a few hundred evenly spread points in the unit ball.

    Args:
        in_channels: The width of a point, xyz included.
        points: How many points each stage keeps, falling. A smaller cloud repeats its own.
        widths: Each stage's width.
        depths: Each stage's number of blocks.
        patch_points: How many of the cloud's points describe each point of the first stage.
        patch_width: The hidden width of the MLP that reads their offsets.
        neighbors: How many points of its stage a block compares each point with.
        expansion: How much wider a block's MLP is than the block.
        out_channels: The width of the last level.
    """

    def __init__(
        self,
        in_channels: int = 3,
        points: Sequence[int] = (128, 32),
        widths: Sequence[int] = (96, 192),
        depths: Sequence[int] = (2, 2),
        patch_points: int = 16,
        patch_width: int = 32,
        neighbors: int = 12,
        expansion: int = 2,
        out_channels: int = 512,
    ) -> None:
        require(
            len(points) == len(widths) == len(depths) > 0,
            "PointLite needs points, a width and a depth for each stage",
        )
        require(
            all(more >= fewer for more, fewer in pairwise([*points, neighbors])),
            "PointLite needs falling numbers of points, and no fewer than `neighbors`",
        )
        super().__init__(in_channels, out_channels, [*widths[:-1], out_channels])
        self.points, self.patch_points, self.neighbors = list(points), patch_points, neighbors
        self.embedding = _PatchEmbedding(in_channels, patch_width, widths[0])
        self.merges = nn.ModuleList(_Merge(narrow, wide) for narrow, wide in pairwise(widths))
        self.stages = nn.ModuleList(
            nn.ModuleList(_Block(width, expansion) for _ in range(depth))
            for width, depth in zip(widths, depths, strict=True)
        )
        self.summary = Dense(widths[-1], out_channels)

    def encode(self, cloud: Tensor) -> Encoding:
        pyramid = Pyramid(cloud[..., :3], self.points)
        xyz, *stage_points = pyramid.xyz
        patches = ops.knn(xyz, stage_points[0], min(self.patch_points, int(xyz.shape[1])))[1]
        features = self.embedding(xyz, pyramid.kept(0, cloud), patches)
        levels = []
        for stage, centers in enumerate(stage_points):
            index = ops.knn(centers, centers, self.neighbors)[1]
            for block in self.stages[stage]:  # type: ignore[attr-defined]
                features = block(features, index)
            if stage < len(self.merges):
                levels.append(Level(centers, features))
                merged = index[:, : self.points[stage + 1], :_MERGED_NEIGHBORS]
                features = self.merges[stage](levels[-1], merged)
        features = self.summary(features)
        return Encoding(features.mean(1), [*levels, Level(stage_points[-1], features)])
