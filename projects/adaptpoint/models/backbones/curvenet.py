"""CurveNet (Xiang et al. 2021): local aggregation, helped by learned walks over the cloud."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ... import ops
from ...errors import require
from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import (
    LEAKY,
    NO_ACTIVATION,
    ContextDense,
    Dense,
    Level,
    Linear,
    edge_differences,
    max_and_mean,
    nearest,
    normalize_ends,
    pool_edges,
)
from ..published import Layout, Rule, rules
from .base import Backbone, Encoding

_NEIGHBORS = 20
_STEM_WIDTH = 32
# For each stage: the radius that its points pool over, and its blocks' widths.
_STAGES = ((0.05, (64, 64, 128, 128)), (0.1, (256, 256)), (0.2, (512, 512)))


def _geometry_ends(layer: Dense, points: Tensor) -> tuple[Tensor, Tensor]:
    """The sources and centers whose differences are the layer's map of [pᵢ, pⱼ, pⱼ − pᵢ]."""
    of_center, of_neighbor, of_offset = layer.linear.weight.chunk(3, 1)
    with ops.without_autocast(points):
        return F.linear(points, of_neighbor + of_offset), F.linear(points, of_offset - of_center)


class CurveWalk(nn.Module):
    """Walks from the points with the highest learned gate, each step to the best-scored neighbour.

    Args:
        width: That of the features.
        curves: The number of walks.
        steps: The length of each.
    """

    def __init__(self, width: int, curves: int, steps: int) -> None:
        super().__init__()
        self.gate = Linear(width, 1, bias=False)
        self.score = ContextDense(width, width, 1, NO_ACTIVATION)
        self.momentum = Dense(2 * width, 2, NO_ACTIVATION)
        self.curves, self.steps = curves, steps

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        """(B, N, C) features and their (B, N, k) neighbours, to (B, curves, steps, C)."""
        gate = self.gate(features)
        features = features * gate.sigmoid()
        nodes = gate[..., 0].topk(self.curves).indices.sort().values
        current = state = ops.gather(features, nodes)
        reached = []
        for step in range(self.steps):
            candidates = ops.gather(index, nodes)
            neighbors = ops.gather(features, candidates)
            if step == 0:
                scores = self.score(neighbors, state)[..., 0]
            else:
                state = self._next_state(current, state)
                scores = self.score(neighbors, state)[..., 0]
                scores = scores * _onwardness(state, current, neighbors)
            best = scores.argmax(2, keepdim=True)
            nodes = candidates.gather(2, best)[..., 0]
            # The best neighbour's features, with the gradient of a softmax over all.
            soft = scores.softmax(2)
            choice = torch.zeros_like(soft).scatter(2, best, 1) + (soft - soft.detach())
            current = (choice[..., None] * neighbors).sum(2)
            reached.append(current)
        return torch.stack(reached, 2)

    def _next_state(self, current: Tensor, state: Tensor) -> Tensor:
        shares = self.momentum(torch.cat([current, state], -1)).softmax(2)
        # The released code reads (2, curves) shares as (curves, 2), and its weights expect that.
        shares = shares.transpose(1, 2).reshape(shares.shape)
        return shares[..., :1] * current + shares[..., 1:] * state


@torch.no_grad()
def _onwardness(state: Tensor, current: Tensor, neighbors: Tensor) -> Tensor:
    """(B, curves, k): 1 for a step onward or aside in feature space, 0 for one straight back."""
    heading, steps = (current - state)[:, :, None], neighbors - current[:, :, None]
    lengths = heading.norm(dim=-1) * steps.norm(dim=-1)
    return (1 + (heading * steps).sum(-1) / lengths.clamp_min(1e-8)).clamp(0, 1)


class CurveSummary(nn.Module):
    """Attention from (B, N, width / 2) queries to (B, M, width) summaries of the curves."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = Linear(width, width // 2, bias=False)
        self.value = Linear(width // 2, width // 2, bias=False)

    def forward(self, queries: Tensor, summaries: Tensor) -> Tensor:
        keys = self.key(summaries)
        return (queries @ keys.mT).softmax(2) @ self.value(keys)


class CurveAggregation(nn.Module):
    """Lets (B, N, width) features attend to each curve of a `CurveWalk`, and to each step."""

    def __init__(self, width: int, curves: int, steps: int) -> None:
        super().__init__()
        self.walk = CurveWalk(width, curves, steps)
        self.node_score = Linear(width, 1, bias=False)
        self.query = Linear(width, width // 2, bias=False)
        self.by_curve, self.by_step = CurveSummary(width), CurveSummary(width)
        self.output = Dense(width, width, NO_ACTIVATION)

    def forward(self, features: Tensor, index: Tensor) -> Tensor:
        curves = self.walk(features, index)
        scores, queries = self.node_score(curves), self.query(features)
        of_curves = self.by_curve(queries, (curves * scores.softmax(2)).sum(2))
        of_steps = self.by_step(queries, (curves * scores.softmax(1)).sum(1))
        return F.leaky_relu(features + self.output(torch.cat([of_curves, of_steps], -1)), LEAKY)


class CurveBlock(nn.Module):
    """A bottleneck around a mean over each point's nearest.

    Args:
        in_channels, out_channels: The widths. Inside, it is a quarter of `out_channels`.
        curves, steps: Those of its `CurveAggregation`. With no curves it has none.
    """

    def __init__(self, in_channels: int, out_channels: int, curves: int, steps: int) -> None:
        super().__init__()
        width = out_channels // 4
        self.entry = Dense(in_channels, width, LEAKY)
        self.curves = CurveAggregation(width, curves, steps) if curves else None
        self.geometry = Dense(9, width, LEAKY)
        self.local = Dense(width, width, LEAKY)
        self.exit = Dense(width, out_channels, NO_ACTIVATION)
        self.shortcut: nn.Module = nn.Identity()
        if in_channels != out_channels:
            self.shortcut = Dense(in_channels, out_channels, NO_ACTIVATION)

    def forward(self, level: Level, index: Tensor) -> Level:
        """`index` is (B, N, k + 1): each point itself and its k nearest."""
        inner = self.entry(level.features)
        if self.curves is not None:
            inner = self.curves(inner, index[..., 1:].contiguous())
        index = index[..., :-1].contiguous()
        ends = _geometry_ends(self.geometry, level.xyz)
        sources, centers = normalize_ends(self.geometry, *ends, index)
        edges = self.geometry.activate(edge_differences(sources + inner, centers + inner, index))
        features = self.exit(self.local(edges).mean(2)) + self.shortcut(level.features)
        return Level(level.xyz, F.leaky_relu_(features, LEAKY))


@MODELS.register_module()
class CurveNet(Backbone):
    """Eight `CurveBlock`s in three stages. Those of the first stage walk curves.

    Args:
        in_channels: The width of a point, xyz included.
        centers: The stages' point counts. A cloud of another size than the first is resampled.
        curves: The number of walks in a block.
        steps: The length of each.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        centers: Sequence[int] = (1024, 256, 64),
        curves: int = 100,
        steps: int = 5,
        init_cfg: InitConfig = None,
    ) -> None:
        require(
            len(centers) == len(_STAGES) and min(centers) > _NEIGHBORS,
            f"centers must be {len(_STAGES)} counts over {_NEIGHBORS}, not {centers}",
        )
        require(0 < curves <= centers[0], f"curves must be from 1 to {centers[0]}, not {curves}")
        require(steps > 1, f"steps must be at least 2, not {steps}")
        level_channels = [_STEM_WIDTH, *(widths[-1] for _, widths in _STAGES)]
        super().__init__(in_channels, 2048, level_channels, _NEIGHBORS, init_cfg=init_cfg)
        self.stem = Dense(3 * in_channels, _STEM_WIDTH, LEAKY)
        self.stages = nn.ModuleList()
        for stage, (_, widths) in enumerate(_STAGES):
            blocks = (
                CurveBlock(narrow, wide, curves if stage == 0 else 0, steps)
                for narrow, wide in pairwise([level_channels[stage], *widths])
            )
            self.stages.append(nn.ModuleList(blocks))
        self.embedding = Dense(level_channels[-1], 1024)
        self.centers = centers

    def encode(self, cloud: Tensor) -> Encoding:
        xyz = cloud[..., :3]
        ends = _geometry_ends(self.stem, cloud)
        levels = [Level(xyz, pool_edges([self.stem], *ends, nearest(xyz, _NEIGHBORS)))]
        for count, (radius, _), blocks in zip(self.centers, _STAGES, self.stages, strict=True):
            level = _resampled(levels[-1], count, radius)
            index = nearest(level.xyz, _NEIGHBORS + 1)
            for block in blocks.children():
                level = block(level, index)
            levels.append(level)
        return Encoding(max_and_mean(self.embedding(levels[-1].features)), levels)

    def published_layouts(self) -> list[Layout]:
        found = [
            *rules.pair(r"lpfa\.mlp\.0", "backbone.stem"),
            *rules.pair("conv0", "backbone.embedding"),
            *rules.dense("conv1", "bn1", "head.hidden.0"),
            Rule("conv2", "head.output"),
        ]
        theirs = (f"cic{pair}{block}" for pair in range(1, 5) for block in (1, 2))
        ours = (
            block
            for stage, (_, widths) in enumerate(_STAGES)
            for block in rules.each(f"backbone.stages.{stage}", len(widths))
        )
        for name, block in zip(theirs, ours, strict=True):
            found += rules.under(rf"{name}\.", _block_rules(block))
        return [Layout("CurveNet", found)]


def _resampled(level: Level, count: int, radius: float) -> Level:
    """`count` farthest points, each with the max over its ball, unless the level has that many."""
    if level.xyz.shape[1] == count:
        return level
    centers = ops.gather(level.xyz, ops.farthest_point_sample(level.xyz, count))
    index = ops.ball_query(level.xyz, centers, radius, _NEIGHBORS)
    return Level(centers, ops.neighbor_max(level.features, index))


def _block_rules(block: str) -> list[Rule]:
    walk = [
        Rule("att", f"{block}.curves.walk.gate"),
        *rules.pair(r"walk\.agent_mlp", f"{block}.curves.walk.score"),
        *rules.pair(r"walk\.momentum_mlp", f"{block}.curves.walk.momentum"),
    ]
    names = {
        "line_conv_att": "node_score",
        "conva": "by_curve.key",
        "convn": "by_curve.value",
        "convb": "by_step.key",
        "convl": "by_step.value",
        "convc": "query",
    }
    aggregation = [
        *rules.renamed(names, f"{block}.curves"),
        *rules.pair("convd", f"{block}.curves.output"),
    ]
    return [
        *rules.pair("conv1", f"{block}.entry"),
        *rules.under(r"curvegrouping\.", walk),
        *rules.under(r"curveaggregation\.", aggregation),
        *rules.pair(r"lpfa\.xyz2feature", f"{block}.geometry"),
        *rules.pair(r"lpfa\.mlp\.0", f"{block}.local"),
        *rules.pair("conv2", f"{block}.exit"),
        *rules.pair("shortcut", f"{block}.shortcut"),
    ]
