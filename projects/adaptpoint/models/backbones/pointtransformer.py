"""Point Transformer (Zhao et al. 2021), in Yang You's version, which ShapeNet-C scores."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ... import ops
from ...errors import require
from ...registry import MODELS
from ..decoders import Decoder
from ..initialization import InitConfig
from ..layers import (
    Dense,
    Level,
    Linear,
    Pyramid,
    SetAbstraction,
    edge_differences,
    in_pieces,
    narrow_linear,
    nearest,
)
from ..published import Layout, Rule, rules
from .base import Backbone, Encoding

_WIDTH_STEP = 32  # few different widths, as the CPU's product prepares anew for each


def _mlp(*channels: int) -> nn.Sequential:
    """Linear maps with a ReLU between each two, and no norms."""
    layers: list[nn.Module] = []
    for narrow, wide in pairwise(channels):
        layers += [Linear(narrow, wide), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class VectorAttention(nn.Module):
    """Residual attention to each point's nearest, with a softmax for every channel.

    Args:
        width: That of the level's features, in and out.
        inner_width: That of the queries, keys and values.
        neighbors: The number of points attended to, or all if there are fewer.
    """

    def __init__(self, width: int, inner_width: int, neighbors: int) -> None:
        super().__init__()
        self.entry, self.exit = Linear(width, inner_width), Linear(inner_width, width)
        self.query, self.key, self.value = (
            Linear(inner_width, inner_width, bias=False) for _ in range(3)
        )
        self.position = _mlp(3, inner_width, inner_width)
        self.score = _mlp(inner_width, inner_width, inner_width)
        self.inner_width, self.neighbors = inner_width, neighbors

    def forward(self, level: Level) -> Level:
        xyz, features = level
        index = nearest(xyz, min(self.neighbors, int(xyz.shape[1])))
        offset_in, offset_bias, offset_out, position_bias = self.position.parameters()
        score_in, score_bias, score_out, out_bias = self.score.parameters()
        scale = self.inner_width**-0.5

        # Nothing lies between these maps, so the narrow features meet their product. The score's
        # first map is linear in query − key + position, and takes each term alone.
        entry = torch.cat([self.entry.weight, self.entry.bias[:, None]], 1)
        to_query, to_key, to_value = (
            _product(layer.weight, entry) for layer in (self.query, self.key, self.value)
        )
        queries = _affine(features, _product(score_in, to_query))
        queries = queries + F.linear(position_bias, score_in, score_bias)
        keys = _affine(features, -_product(score_in, to_key))
        attended = in_pieces(
            _attend,
            [keys, _affine(features, to_value) + position_bias],
            [queries, -edge_differences(xyz, xyz, index), index],
            [
                torch.cat([offset_in, offset_bias[:, None]], 1),
                *(offset_out, _product(score_in, offset_out), scale * score_out, scale * out_bias),
            ],
            index.shape[2] * self.inner_width,
        )
        return Level(xyz, features + self.exit(attended))


def _product(left: Tensor, right: Tensor) -> Tensor:
    return ops.linear(left, right.T)


def _affine(values: Tensor, weight_and_bias: Tensor) -> Tensor:
    return ops.linear(values, weight_and_bias[:, :-1], weight_and_bias[:, -1])


def _attend(
    keys: Tensor,
    values: Tensor,
    queries: Tensor,
    offsets: Tensor,
    index: Tensor,
    units: Tensor,
    to_position: Tensor,
    to_relation: Tensor,
    to_score: Tensor,
    score_bias: Tensor,
) -> Tensor:
    basis, (to_position, to_relation) = _offset_basis(offsets, units, [to_position, to_relation])
    relation = ops.linear(basis, to_relation) + ops.gather(keys, index)
    hidden = relation.add_(queries[:, :, None]).relu_()
    shares = ops.linear(hidden, to_score, score_bias).softmax(2)
    return (shares * (ops.linear(basis, to_position) + ops.gather(values, index))).sum(2)


def _offset_basis(
    offsets: Tensor, units: Tensor, maps: list[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """A ReLU layer on the offsets and the linear maps after it, made narrower without any change.

    Neighbours are close, so most units are on at every offset, or off at every one. Those that are
    on are together one affine map of the offset, and only the rest need a channel of their own.

    Args:
        offsets: (B, M, k, 3).
        units: (H, 4), each unit's weights and then its bias.
        maps: (D, H) each.

    Returns:
        (B, M, k, K) features, and for each map the (D, K) one that gives the same output from them.
    """
    affine = F.pad(offsets, (0, 1), value=1)
    count = len(units)
    if offsets.is_cpu and not torch.jit.is_tracing():  # counting would stall a GPU
        with torch.no_grad():
            margins = units[:, 3].abs() - units[:, :3].norm(dim=1) * offsets.norm(dim=3).max()
        count = math.ceil((int((margins <= 0).sum()) + 4) / _WIDTH_STEP) * _WIDTH_STEP - 4
    if count >= len(units):
        return narrow_linear(affine, units).relu(), maps
    switching = margins.topk(count, largest=False).indices
    is_on = (units[:, 3] > 0).index_fill(0, switching, False)
    basis = torch.cat([narrow_linear(affine, units[switching]).relu(), affine], 3)
    steady = units * is_on[:, None]
    return basis, [torch.cat([some.index_select(1, switching), some @ steady], 1) for some in maps]


@MODELS.register_module()
class PointTransformer(Backbone):
    """The encoder: vector attention on the cloud and on samples of it, each twice as wide.

    Args:
        in_channels: The width of a point, xyz included.
        width: That of the first level, which has every point.
        centers: The point counts of the further levels.
        inner_width: That of the attention.
        neighbors: The number of nearest points that are attended to, and pooled on the way down.
        num_categories, init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        width: int = 32,
        centers: Sequence[int] = (512, 128, 32, 8),
        inner_width: int = 512,
        neighbors: int = 16,
        num_categories: int = 0,
        init_cfg: InitConfig = None,
    ) -> None:
        require(neighbors > 0, f"neighbors must be positive, not {neighbors}")
        widths = [width * 2**level for level in range(len(centers) + 1)]
        top = widths[-1]
        super().__init__(in_channels, top, widths, num_categories=num_categories, init_cfg=init_cfg)
        self.stem = _mlp(in_channels + num_categories, width, width)
        self.reductions = nn.ModuleList(
            SetAbstraction(narrow, (wide, wide), None, neighbors, bias=True)
            for narrow, wide in pairwise(widths)
        )
        self.blocks = nn.ModuleList(
            VectorAttention(channels, inner_width, neighbors) for channels in widths
        )
        self.bottom = _mlp(top, top, top, top)
        self.bottom_block = VectorAttention(top, inner_width, neighbors)
        self.centers = centers

    def encode(self, cloud: Tensor) -> Encoding:
        xyz, *samples = Pyramid(cloud[..., :3], self.centers).xyz
        first_block, *blocks = self.blocks
        levels = [first_block(Level(xyz, self.stem(cloud)))]
        for centers, reduction, block in zip(samples, self.reductions, blocks, strict=True):
            levels.append(block(Level(centers, reduction(*levels[-1], centers))))
        levels[-1] = self.bottom_block(Level(levels[-1].xyz, self.bottom(levels[-1].features)))
        return Encoding(levels[-1].features.amax(1), levels)

    def published_layouts(self) -> list[Layout]:
        found = [
            Rule(r"backbone\.fc1\.(\d)", "backbone.stem.{0}"),
            *_attention_rules(r"backbone\.transformer1", "backbone.blocks.0"),
            Rule(r"fc2\.(\d)", "backbone.bottom.{0}"),
            *_attention_rules("transformer2", "backbone.bottom_block"),
            Rule(r"fc3\.([02])", "head.decoder.hidden.{0}"),
            Rule(r"fc3\.4", "head.output"),
        ]
        for step in range(len(self.reductions)):
            down, up = rf"backbone\.transition_downs\.{step}\.sa", rf"transition_ups\.{step}\."
            ours = f"head.decoder.steps.{step}"
            found += [
                *rules.listed(down, r"(\d)", f"backbone.reductions.{step}.layers.{{0}}"),
                *_attention_rules(
                    rf"backbone\.transformers\.{step}", f"backbone.blocks.{step + 1}"
                ),
                *rules.dense(rf"{up}fc1\.0", rf"{up}fc1\.2", f"{ours}.coarse"),
                *rules.dense(rf"{up}fc2\.0", rf"{up}fc2\.2", f"{ours}.fine"),
                *_attention_rules(rf"transformers\.{step}", f"{ours}.block"),
            ]
        return [Layout("part segmentation", found)]


class TransitionUp(nn.Module):
    """Adds a coarse level, interpolated, to a fine one, and attends. The result is a fine level."""

    def __init__(
        self, fine_channels: int, coarse_channels: int, inner_width: int, neighbors: int
    ) -> None:
        super().__init__()
        self.coarse = Dense(coarse_channels, fine_channels, bias=True)
        self.fine = Dense(fine_channels, fine_channels, bias=True)
        self.block = VectorAttention(fine_channels, inner_width, neighbors)

    def forward(self, fine: Level, coarse: Level) -> Level:
        spread = ops.interpolate(self.coarse(coarse.features), coarse.xyz, fine.xyz)
        return self.block(Level(fine.xyz, self.fine(fine.features) + spread))


@MODELS.register_module()
class PointTransformerDecoder(Decoder):
    """A `TransitionUp` to each finer level, then two layers without norms, giving 64 features.

    It reads neither the pooled features nor the category: the backbone has had that.

    Args:
        level_channels: The widths of the backbone's levels, finest first.
        inner_width, neighbors: As in `PointTransformer`.
    """

    joins_context = True

    def __init__(
        self, level_channels: Sequence[int], inner_width: int = 512, neighbors: int = 16
    ) -> None:
        super().__init__(64)
        self.steps = nn.ModuleList(
            TransitionUp(fine, coarse, inner_width, neighbors)
            for coarse, fine in pairwise(reversed(level_channels))
        )
        self.hidden = _mlp(level_channels[0], 64, 64)

    def forward(self, encoding: Encoding, xyz: Tensor, category: Tensor) -> Tensor:
        decoded, *finer = reversed(encoding.levels)
        for fine, step in zip(finer, self.steps, strict=True):
            decoded = step(fine, decoded)
        return self.hidden(decoded.features).relu()


def _attention_rules(stem: str, target: str) -> list[Rule]:
    names = {"fc1": "entry", "fc2": "exit", "w_qs": "query", "w_ks": "key", "w_vs": "value"}
    block = [
        *rules.renamed(names, target),
        Rule(r"fc_delta\.(\d)", f"{target}.position.{{0}}"),
        Rule(r"fc_gamma\.(\d)", f"{target}.score.{{0}}"),
    ]
    return rules.under(rf"{stem}\.", block)
