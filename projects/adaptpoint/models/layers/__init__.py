"""Layers shared by the networks. Tensors are channels-last."""

from .alignment import TNet, align_xyz
from .attention import OffsetAttention, SharpGentleAttention
from .dense import (
    LEAKY,
    NO_ACTIVATION,
    RELU,
    ContextDense,
    Dense,
    Linear,
    dense_stack,
    one_hot,
    unstack,
)
from .edges import EdgeConv, SetAbstraction, as_edges, max_and_mean, nearest, pool_cloud, pool_edges
from .levels import Encoding, FeaturePropagation, Level, Pyramid
