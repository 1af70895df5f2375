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
    Norm,
    dense_stack,
    one_hot,
    unstack,
)
from .edges import (
    EdgeConv,
    SetAbstraction,
    as_edges,
    edge_differences,
    embed_cloud,
    finish_maxima,
    max_and_mean,
    nearest,
    normalize_ends,
    pool_cloud,
    pool_edges,
    project_ends,
    scale_signs,
)
from .levels import Encoding, FeaturePropagation, Level, Pyramid, Upsampling, with_category
from .recomputing import in_pieces, narrow_linear, two_layers
