"""Neighbour searches and pooling: checked fronts over Numba, Triton and plain torch."""

from .checks import full_precision
from .dense import argsort, attention, linear
from .neighborhoods import edge_mlp_max, edge_moments, interpolate, neighbor_max, neighbor_sum
from .plain import gather
from .search import ball_query, farthest_point_sample, knn

__all__ = [
    "argsort",
    "attention",
    "ball_query",
    "edge_mlp_max",
    "edge_moments",
    "farthest_point_sample",
    "full_precision",
    "gather",
    "interpolate",
    "knn",
    "linear",
    "neighbor_max",
    "neighbor_sum",
]
