"""PCT and RPC: two local encoders under the same offset-attention trunk."""

import torch
from torch import Tensor, nn

from ...registry import MODELS
from ..initialization import InitConfig
from ..layers import (
    LEAKY,
    Dense,
    EdgeConv,
    Level,
    OffsetAttention,
    Pyramid,
    SharpGentleAttention,
    dense_stack,
    nearest,
    pool_cloud,
)
from ..published import Layout, Rule, heads, rules
from .base import Backbone, Encoding
from .gdanet import sharp_gentle_rules

_WIDTH = 256


class AttentionTrunk(nn.Module):
    """Four offset-attention layers, fused with their input and pooled: (B, N, 256) to (B, 1024)."""

    def __init__(self) -> None:
        super().__init__()
        self.entry = dense_stack([_WIDTH] * 3)
        self.layers = nn.ModuleList(OffsetAttention(_WIDTH) for _ in range(4))
        self.fusion = Dense(5 * _WIDTH, 1024, LEAKY)

    def forward(self, features: Tensor) -> Tensor:
        outputs = [self.entry(features)]
        for layer in self.layers:
            outputs.append(layer(outputs[-1]))
        return pool_cloud([self.fusion], torch.cat([*outputs[1:], features], -1))


@MODELS.register_module()
class PCT(Backbone):
    """The point cloud transformer (Guo et al. 2021). It works on 512 and then 256 centers.

    Args:
        in_channels: The width of a point, xyz included.
        neighbors: The number of nearest points that each center gathers.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self, in_channels: int = 3, neighbors: int = 32, init_cfg: InitConfig = None
    ) -> None:
        super().__init__(in_channels, 1024, [64, 128, _WIDTH], neighbors, init_cfg=init_cfg)
        self.stem = dense_stack([in_channels, 64, 64])
        self.reductions = nn.ModuleList(EdgeConv(width, (2 * width,) * 2) for width in (64, 128))
        self.trunk = AttentionTrunk()
        self.neighbors = neighbors

    def encode(self, cloud: Tensor) -> Encoding:
        pyramid = Pyramid(cloud[..., :3], (512, 256))
        levels = [Level(pyramid.xyz[0], self.stem(cloud))]
        for level, reduction in enumerate(self.reductions):
            (xyz, features), centers = levels[-1], pyramid.xyz[level + 1]
            index = nearest(xyz, self.neighbors, centers)
            levels.append(Level(centers, reduction(features, index, pyramid.kept(level, features))))
        return Encoding(self.trunk(levels[-1].features), levels)

    def published_layouts(self) -> list[Layout]:
        stem = rules.numbered("conv", rules.each("backbone.stem", 2))
        reduction = rules.numbered("conv", rules.each("backbone.reductions.{0}.layers", 2))
        reductions = rules.under(r"gather_local_(\d)\.", reduction)
        return [Layout("ModelNet-C", stem + reductions + _trunk_and_head_rules())]


@MODELS.register_module()
class RPC(Backbone):
    """The robust point cloud classifier (Ren et al. 2022). It keeps every point throughout.

    Args:
        in_channels: The width of a point, xyz included.
        neighbors: The k of the kNN graph.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self, in_channels: int = 3, neighbors: int = 30, init_cfg: InitConfig = None
    ) -> None:
        fewest = max(neighbors, SharpGentleAttention.NEIGHBORS)
        super().__init__(in_channels, 1024, [_WIDTH], fewest, init_cfg=init_cfg)
        self.local = EdgeConv(in_channels, (64, 128), bias=True, of_neighbor=True)
        self.frequency = SharpGentleAttention(128)
        self.trunk = AttentionTrunk()
        self.neighbors = neighbors

    def encode(self, cloud: Tensor) -> Encoding:
        xyz = cloud[..., :3]
        features = self.frequency(self.local(cloud, nearest(xyz, self.neighbors)))
        return Encoding(self.trunk(features), [Level(xyz, features)])

    def published_layouts(self) -> list[Layout]:
        local = [
            *rules.twice_named(1, "backbone.local.layers.0"),
            *rules.twice_named(11, "backbone.local.layers.1"),
            Rule("bn12", None),
            *sharp_gentle_rules(1, "backbone.frequency"),
        ]
        return [Layout("ModelNet-C", local + _trunk_and_head_rules())]


def _trunk_and_head_rules() -> list[Rule]:
    trunk = rules.numbered("conv", rules.each("backbone.trunk.entry", 2))
    for number, layer in enumerate(rules.each("backbone.trunk.layers", 4), 1):
        attention = [
            *rules.renamed({"q_conv": "query", "k_conv": "query", "v_conv": "value"}, layer),
            *rules.dense("trans_conv", "after_norm", f"{layer}.offset"),
        ]
        trunk += rules.under(rf"sa{number}\.", attention)
    fusion = rules.pair("conv_fuse", "backbone.trunk.fusion")
    return rules.under(r"pt_last\.", trunk) + fusion + heads.DGCNN_HEAD
