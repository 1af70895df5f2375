"""Layers shared by the networks. Tensors are channels-last."""

from .dense import LEAKY, NO_ACTIVATION, RELU, Dense, dense_stack
from .edges import SetAbstraction, pool_edges
from .levels import FeaturePropagation, Level, Pyramid
