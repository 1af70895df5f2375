"""The Numba back end. Its functions trust the front to have checked their arguments."""

from functools import partial

from ..pooling import NeighborMax, NeighborSum
from . import pooling
from .dense import argsort, linear
from .edge_mlp import edge_mlp_max
from .sampling import farthest_point_sample
from .search import ball_query, knn

neighbor_max = partial(NeighborMax.apply, pooling)
neighbor_sum = partial(NeighborSum.apply, pooling)

__all__ = [
    "argsort",
    "ball_query",
    "edge_mlp_max",
    "farthest_point_sample",
    "knn",
    "linear",
    "neighbor_max",
    "neighbor_sum",
]
