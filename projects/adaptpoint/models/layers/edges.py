"""Shared MLPs over neighbourhoods, followed by a max, without the tensor of edges.

Three facts make that exact. The first layer is linear, so its output on edge (i, j) is
sources[j] − centers[i], each projected once per point. A batch norm needs only moments. And a norm
with an activation is monotonic in each channel, so the last one can follow the max.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ... import ops
from ...geometry.frames import without_autocast
from .dense import RELU, Dense, dense_stack


def pool_edges(layers: Sequence[Dense], sources: Tensor, centers: Tensor, index: Tensor) -> Tensor:
    """max over j of the layers' output, given the first's weight applied to points and centers.

    `sources` is (B, N, C), `centers` (B, M, C) and `index` (B, M, k). All layers but the last must
    end in a ReLU.
    """
    first, last, rows = layers[0], layers[-1], index.numel()
    training = first.uses_batch_statistics(rows)
    scale, shift = first.affine(
        ops.edge_moments(sources, centers, index) if training else None, rows
    )
    sources, centers = sources * scale, (-shift).addcmul(centers, scale)
    if len(layers) == 1:
        return first.activate(ops.neighbor_max(sources, index) - centers)
    if len(layers) > 2:  # the second layer's edges have to exist: each is a source of its own
        edges = (ops.gather(sources, index) - centers[:, :, None]).relu_().flatten(1, 2)
        for layer in layers[1:-1]:
            edges = layer(edges)
        own = torch.arange(edges.shape[1], device=index.device).view(index.shape[1:])
        sources, index = edges, own.expand_as(index)
        centers = edges.new_zeros(*index.shape[:2], edges.shape[2])

    # Where the norm's scale is negative, the smallest input wins.
    sign = torch.ones_like(last.norm.weight).copysign(last.norm.weight.detach())
    weight = last.linear.weight * sign[:, None]
    maxima, mean, variance = ops.edge_mlp_max(sources, centers, index, weight, training)
    scale, shift = last.affine((mean * sign, variance) if training else None, rows)
    return last.activate(shift.addcmul(maxima, scale * sign))


class SetAbstraction(nn.Module):
    """max over a ball of MLP([Δ / unit, fⱼ]), where Δ is the offset from the ball's center."""

    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int],
        radius: float,
        neighbors: int,
        unit: float = 1,
        last_slope: float = RELU,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.layers = dense_stack([3 + in_channels, *widths], bias=bias)
        self.layers[-1].slope = last_slope
        self.radius, self.neighbors, self.unit = radius, neighbors, unit

    def forward(self, xyz: Tensor, features: Tensor | None, centers: Tensor) -> Tensor:
        layers = list(self.layers)
        weight = layers[0].linear.weight
        with without_autocast(xyz):  # the offsets are differences of these
            of_offsets = weight[:, :3] / self.unit
            sources, targets = F.linear(xyz, of_offsets), F.linear(centers, of_offsets)
        if features is not None:
            sources = sources + ops.linear(features, weight[:, 3:])
        index = ops.ball_query(xyz, centers, self.radius, self.neighbors)
        return pool_edges(layers, sources, targets, index)
