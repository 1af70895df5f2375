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
from .dense import NO_ACTIVATION, RELU, Dense, Norm, dense_stack, unstack


def pool_edges(layers: Sequence[Dense], sources: Tensor, centers: Tensor, index: Tensor) -> Tensor:
    """max over each neighbourhood of the layers' output.

    Args:
        layers: The shared MLP.
        sources, centers: (B, N, C) and (B, M, C), such that the first layer's linear map gives
            sources[j] − centers[i] on edge (i, j), less its bias.
        index: The (B, M, k) sources of each center.

    Returns:
        (B, M, D), where D is the last layer's width.
    """
    first = layers[0]
    sources, centers = normalize_ends(first, sources, centers, index)
    if len(layers) == 1:
        return first.activate(ops.neighbor_max(sources, index) - centers)
    if len(layers) == 2:
        return _pool_last(layers[1], sources, centers, index, first.slope)
    # The first layer's edges have to exist. To the other layers, each is a source of its own.
    ends, starts, index = listed_edges(index)
    edges = first.activate(ops.gather(sources, ends).sub_(ops.gather(centers, starts)))
    sources = ops.full_precision(ops.linear(edges, layers[1].linear.weight))
    return pool_edges(
        layers[1:], sources, sources.new_zeros(*index.shape[:2], sources.shape[2]), index
    )


def normalize_ends(
    layer: Dense, sources: Tensor, centers: Tensor, index: Tensor
) -> tuple[Tensor, Tensor]:
    """Fold a layer's bias and norm into `pool_edges`' sources and centers.

    The new sources[j] − centers[i] lack only the activation.
    """
    rows = index.numel()
    training = layer.uses_batch_statistics(rows)
    scale, shift = layer.affine(
        ops.edge_moments(sources, centers, index) if training else None, rows
    )
    return ops.scaled_and_shifted(sources, scale, shift), centers * scale


def edge_differences(sources: Tensor, centers: Tensor, index: Tensor) -> Tensor:
    """sources[j] − centers[i], as (B, M, k, C), for a layer that needs the edges themselves."""
    return ops.gather(sources, index) - centers[:, :, None]


def listed_edges(index: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The (B, E) source and center of each edge, and the (B, M, k) neighbourhoods as rows of
    that list.

    On a CPU a ball's padding is listed only once. Elsewhere, counting it would stall the device.
    """
    batch, count, k = index.shape
    slots = torch.arange(count * k, device=index.device).expand(batch, -1)
    if not index.is_cpu or torch.jit.is_tracing():
        return index.flatten(1), slots // k, slots.view(batch, count, k)
    is_new = index != index[..., :1]
    is_new[..., 0] = True
    rows = is_new.flatten(1).cumsum(1).view_as(index) - 1
    rows = rows.where(is_new, rows[..., :1])
    blank = index.new_zeros(batch, int(rows.max()) + 1)
    ends, starts = (
        blank.scatter(1, rows.flatten(1), ids) for ids in (index.flatten(1), slots // k)
    )
    return ends, starts, rows


def pool_cloud(layers: Sequence[Dense], features: Tensor) -> Tensor:
    """max over all points of the layers' output: (B, N, C) to (B, D)."""
    for layer in layers[:-1]:
        features = layer(features)
    last = layers[-1]
    if last.norm.training and last.linear.in_features >= last.linear.out_features:
        return _max_over_points(last(features))  # here the moments would cost more than the rows do
    return _pool_last(last, *as_edges(features[:, None]), NO_ACTIVATION)[:, 0]


def as_edges(groups: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The sources, centers and index whose edges are the rows of (B, M, k, C) groups."""
    batch, count, size, width = groups.shape
    index = torch.arange(count * size, device=groups.device).view(count, size)
    return groups.flatten(1, 2), groups.new_zeros(batch, count, width), index.expand(batch, -1, -1)


def _pool_last(
    layer: Dense, sources: Tensor, centers: Tensor, index: Tensor, slope: float
) -> Tensor:
    rows = index.numel()
    training = layer.uses_batch_statistics(rows)
    sign = scale_signs(layer)
    weight = layer.linear.weight * sign[:, None]
    maxima, mean, variance = ops.edge_mlp_max(sources, centers, index, weight, training, slope)
    return finish_maxima(layer, maxima, sign, (mean, variance) if training else None, rows)


def scale_signs(layer: Dense | Norm) -> Tensor:
    """(C,): −1 where the norm's scale is negative, so that the smallest input wins, and else 1."""
    return (layer.norm.weight.detach() + 1e-30).sign()  # the offset takes 0 to 1


def finish_maxima(
    layer: Dense | Norm,
    maxima: Tensor,
    sign: Tensor,
    moments: tuple[Tensor, Tensor] | None,
    rows: int,
) -> Tensor:
    """A layer's norm and activation, applied after the max that follows them.

    Args:
        layer: Has the norm.
        maxima: (B, M, C), of the norm's inputs times `sign`.
        sign: The layer's `scale_signs`.
        moments: The (C,) mean and variance of those same products, or None for running statistics.
        rows: The number of edges that they were taken over.
    """
    if moments is not None:
        moments = moments[0] * sign, moments[1]
    scale, shift = layer.affine(moments, rows)
    return layer.activate(ops.scaled_and_shifted(maxima, scale * sign, shift))


class EdgeConv(nn.Module):
    """max over neighbours j of MLP([fⱼ − fᵢ, fᵢ]).

    Args:
        in_channels: The width of f.
        widths: Those of the MLP's layers.
        slope, bias: As in `Dense`.
        of_neighbor: Whether the MLP reads [fⱼ − fᵢ, fⱼ] instead.
    """

    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int],
        slope: float = RELU,
        bias: bool = False,
        of_neighbor: bool = False,
    ) -> None:
        super().__init__()
        self.layers = dense_stack([2 * in_channels, *widths], slope, bias)
        self.of_neighbor = of_neighbor

    def forward(self, features: Tensor, index: Tensor, centers: Tensor | None = None) -> Tensor:
        """(B, N, C) features and a (B, M, k) index into them, to (B, M, widths[-1]).

        `centers` are the (B, M, C) features fᵢ, unless every point is a center.
        """
        layers = unstack(self.layers)
        centers = features if centers is None else centers
        ends = project_ends(layers[0].linear.weight, features, centers, self.of_neighbor)
        return pool_edges(layers, *ends, index)


def project_ends(
    weight: Tensor, features: Tensor, centers: Tensor, of_neighbor: bool = False
) -> tuple[Tensor, Tensor]:
    """The sources and centers whose differences are weight · [fⱼ − fᵢ, fᵢ].

    Args:
        weight: (D, 2C).
        features, centers: The (B, N, C) fⱼ and the (B, M, C) fᵢ.
        of_neighbor: Whether the weight meets [fⱼ − fᵢ, fⱼ] instead.

    Returns:
        (B, N, D) and (B, M, D).
    """
    of_offset, of_point = weight.chunk(2, 1)
    of_source = of_offset + of_point if of_neighbor else of_offset
    of_center = of_offset if of_neighbor else of_offset - of_point
    with ops.without_autocast(features):  # the offsets are differences of these
        return (
            ops.linear(ops.full_precision(features), of_source),
            ops.linear(ops.full_precision(centers), of_center),
        )


def nearest(features: Tensor, k: int, queries: Tensor | None = None) -> Tensor:
    """The (B, M, k) index of the (B, N, C) features nearest to (B, M, C) queries, or to each."""
    features = features.detach()
    return ops.knn(features, features if queries is None else queries.detach(), k)[1]


class SetAbstraction(nn.Module):
    """max over a ball of MLP([Δ / unit, fⱼ]), where Δ is the offset from the ball's center.

    Args:
        in_channels: The width of f, which may be 0.
        widths: Those of the MLP's layers.
        radius: The ball's. With None, the nearest points take its place.
        neighbors: The most points in a ball.
        unit: The length in which offsets are measured.
        last_slope: The last activation's gain below zero.
        bias: Whether the layers have biases.
    """

    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int],
        radius: float | None,
        neighbors: int,
        unit: float = 1,
        last_slope: float = RELU,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.layers = dense_stack([3 + in_channels, *widths], bias=bias, last_slope=last_slope)
        self.radius, self.neighbors, self.unit = radius, neighbors, unit

    def forward(self, xyz: Tensor, features: Tensor | None, centers: Tensor) -> Tensor:
        """(B, N, 3) points, their (B, N, C) features and (B, M, 3) centers, to (B, M, D)."""
        layers = unstack(self.layers)
        weight = layers[0].linear.weight
        of_offsets, of_features = weight.split([3, weight.shape[1] - 3], 1)
        with ops.without_autocast(xyz):  # the offsets are differences of these
            of_offsets = of_offsets / self.unit
            sources, targets = F.linear(xyz, of_offsets), F.linear(centers, of_offsets)
        if features is not None:
            sources = sources + ops.linear(features, of_features)
        if self.radius is None:
            index = nearest(xyz, min(self.neighbors, int(xyz.shape[1])), centers)
        else:
            index = ops.ball_query(xyz, centers, self.radius, self.neighbors)
        return pool_edges(layers, sources, targets, index)


def _max_over_points(features: Tensor) -> Tensor:
    """(B, N, C) to (B, C). torch's own `max` is several times slower on a CPU."""
    everything = torch.arange(features.shape[1], device=features.device)
    return ops.neighbor_max(features, everything.expand(len(features), 1, -1))[:, 0]


def max_and_mean(features: Tensor) -> Tensor:
    """Over all points: (B, N, C) to (B, 2C)."""
    return torch.cat([_max_over_points(features), features.mean(1)], -1)


def embed_cloud(layer: Dense, features: Tensor, mean_pooling: bool) -> Tensor:
    """The (B, D) max of a layer over (B, N, C) features; with `mean_pooling`, then the mean too."""
    return max_and_mean(layer(features)) if mean_pooling else pool_cloud([layer], features)
