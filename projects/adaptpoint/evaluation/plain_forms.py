"""The multiply-adds of the textbook form of each layer that takes a shortcut.

A rule gets a module and the arguments of its `forward`. It stands for the products that the module
computes itself. The submodules that it calls are counted as they run.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from ..models import layers
from ..models.backbones import (
    curvenet,
    paconv,
    pointbert,
    pointlite,
    pointmlp,
    pointnet,
    pointtransformer,
    rscnn,
    sparse,
)
from ..models.layers import Level
from ..models.layers.attention import CrossAttention

Function = TypeVar("Function", bound=Callable[..., int])


class Rule(NamedTuple):
    count: Callable[..., int]
    with_submodules: bool


_RULES: dict[type, Rule] = {}


def plain_form(
    kind: type[nn.Module], with_submodules: bool = False
) -> Callable[[Function], Function]:
    """Register the decorated function as the rule for a class of modules.

    Args:
        kind: The class.
        with_submodules: Whether the rule stands for the submodules that it calls too.
    """

    def register(count: Function) -> Function:
        _RULES[kind] = Rule(count, with_submodules)
        return count

    return register


def rule_for(module: nn.Module) -> Rule | None:
    """Its class's, or a parent's if it computes as that does."""
    for kind in type(module).__mro__:
        if kind in _RULES:
            return _RULES[kind]
        if vars(kind).keys() & {"forward", "encode"}:
            break
    return None


def _weights(*modules: nn.Module | None) -> int:
    """The multiply-adds of one row through all of their linear maps."""
    parts = (part for module in modules if module is not None for part in module.modules())
    return sum(part.weight.numel() for part in parts if isinstance(part, nn.Linear))


def _rows(values: Tensor) -> int:
    return values.shape[:-1].numel()


# Layers on edges, whose first linear map runs once for each point.


@plain_form(layers.EdgeConv)
def _edge_conv(layer: Any, features: Tensor, index: Tensor, centers: Any = None) -> int:
    return index.numel() * _weights(layer)


@plain_form(layers.SetAbstraction)
def _set_abstraction(layer: Any, xyz: Tensor, features: Any, centers: Tensor) -> int:
    k = min(layer.neighbors, xyz.shape[1]) if layer.radius is None else layer.neighbors
    return _rows(centers) * k * _weights(layer)


@plain_form(rscnn.RelationConvolution)
def _relation_convolution(layer: Any, level: Level, centers: Tensor) -> int:
    return _rows(centers) * layer.neighbors * _weights(layer.raising, layer.relation, layer.mapping)


@plain_form(curvenet.CurveNet)
def _curve_stem(network: Any, cloud: Tensor, categories: Any = None) -> int:
    return _rows(cloud) * curvenet._NEIGHBORS * _weights(network.stem)


@plain_form(curvenet.CurveBlock)
def _curve_block(layer: Any, level: Level, index: Tensor) -> int:
    return index[..., :-1].numel() * _weights(layer.geometry)


@plain_form(pointmlp.GeometricStage)
def _geometric_stage(layer: Any, level: Level, centers: Level) -> int:
    return _rows(centers.xyz) * layer.neighbors * _weights(layer.widen)


@plain_form(pointbert.GroupEdgeConv)
def _group_edge_conv(layer: Any, level: Level, centers: Level) -> int:
    return _rows(centers.xyz) * 4 * _weights(layer)


@plain_form(pointlite._PatchEmbedding)
def _patch_embedding(layer: Any, xyz: Tensor, centers: Tensor, index: Tensor) -> int:
    return index.numel() * _weights(layer.offsets, layer.shape)


@plain_form(paconv.AdaptiveConvolution)
def _adaptive_convolution(layer: Any, features: Tensor, geometry: Tensor, index: Tensor) -> int:
    """The scored sum over the edges, and then the matrices: no form assembles each edge's own."""
    return index.numel() * layer.bank.shape[1] + _rows(features) * layer.bank.numel()


# Layers on joined features, of which a part is projected before it is spread to the points.


@plain_form(layers.ContextDense)
def _context_dense(layer: Any, features: Tensor, context: Tensor) -> int:
    return _rows(features) * _weights(layer)


@plain_form(layers.FeaturePropagation)
def _feature_propagation(layer: Any, fine: Level, coarse: Level) -> int:
    return _rows(fine.xyz) * _weights(layer)


# Attention, whose products are shared or taken in another order.


@plain_form(layers.OffsetAttention)
def _offset_attention(layer: Any, features: Tensor) -> int:
    """The keys are computed apart from the queries, although they have the same weights."""
    widths = layer.query.out_features + layer.value.out_features
    return _rows(features) * (_weights(layer.query) + features.shape[1] * widths)


@plain_form(CrossAttention)
def _cross_attention(layer: Any, features: Tensor, others: Tensor) -> int:
    return _rows(features) * others.shape[1] * (layer.key.out_features + layer.value.out_features)


@plain_form(layers.SharpGentleAttention)
def _sharp_gentle_attention(layer: Any, features: Tensor) -> int:
    return 0  # its own products are distances, for a search


@plain_form(pointtransformer.VectorAttention)
def _vector_attention(layer: Any, level: Level) -> int:
    of_point = _weights(layer.entry, layer.query, layer.key, layer.value)
    of_edges = min(layer.neighbors, level.xyz.shape[1]) * _weights(layer.position, layer.score)
    return _rows(level.xyz) * (of_point + of_edges)


# Others.


@plain_form(pointnet.PointNet)
def _pointnet(network: Any, cloud: Tensor, categories: Any = None) -> int:
    """Without the penalty on the alignment, which only training needs."""
    t_nets = network.input_alignment, network.feature_alignment
    aligning = sum(t_net.size**2 for t_net in t_nets if t_net is not None)
    return _rows(cloud) * (aligning + (0 if network.every_layer else _weights(network.late[-1])))


@plain_form(sparse.SparseLayer, with_submodules=True)
def _sparse_layer(layer: Any, voxels: Any, shortcut: Any = 0) -> int:
    """One matrix for each pair of an occupied voxel and an output that it reaches."""
    convolution, pairs = layer.convolution, len(voxels.indices)
    if convolution.subm:
        side = max(voxels.spatial_shape) + 2
        places = torch.tensor([side**3, side**2, side, 1])
        keys = voxels.indices.cpu().long() @ places
        steps = torch.tensor(list(itertools.product((-1, 0, 1), repeat=3))) @ places[1:]
        pairs = int(torch.isin(keys[:, None] + steps, keys).sum())
    return pairs * convolution.in_channels * convolution.out_channels
