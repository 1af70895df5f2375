"""PCT and RPC: two local encoders under the same offset-attention trunk."""

import torch
from torch import Tensor, nn

from ... import ops
from ...registry import MODELS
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
from .base import Backbone, Encoding

_WIDTH = 256


class AttentionTrunk(nn.Module):
    """Four offset-attention layers, whose outputs are fused with the input and pooled."""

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
    """The point cloud transformer (Guo et al. 2021). It works on 512 and then 256 centers."""

    def __init__(self, in_channels: int = 3, neighbors: int = 32) -> None:
        super().__init__(in_channels, 1024, [64, 128, _WIDTH], neighbors)
        self.stem = dense_stack([in_channels, 64, 64])
        self.reductions = nn.ModuleList(EdgeConv(width, (2 * width,) * 2) for width in (64, 128))
        self.trunk = AttentionTrunk()
        self.neighbors = neighbors

    def encode(self, cloud: Tensor) -> Encoding:
        pyramid = Pyramid(cloud[..., :3], (512, 256))
        levels = [Level(pyramid.xyz[0], self.stem(cloud))]
        for level, reduction in enumerate(self.reductions):
            (xyz, features), centers = levels[-1], pyramid.xyz[level + 1]
            _, index = ops.knn(xyz.detach(), centers.detach(), self.neighbors)
            levels.append(Level(centers, reduction(features, index, pyramid.kept(level, features))))
        return Encoding(self.trunk(levels[-1].features), levels)


@MODELS.register_module()
class RPC(Backbone):
    """The robust point cloud classifier (Ren et al. 2022). It keeps every point throughout."""

    def __init__(self, in_channels: int = 3, neighbors: int = 30) -> None:
        super().__init__(
            in_channels, 1024, [_WIDTH], max(neighbors, SharpGentleAttention.NEIGHBORS)
        )
        self.local = EdgeConv(in_channels, (64, 128), bias=True, of_neighbor=True)
        self.frequency = SharpGentleAttention(128)
        self.trunk = AttentionTrunk()
        self.neighbors = neighbors

    def encode(self, cloud: Tensor) -> Encoding:
        xyz = cloud[..., :3]
        features = self.frequency(self.local(cloud, nearest(xyz, self.neighbors)))
        return Encoding(self.trunk(features), [Level(xyz, features)])
