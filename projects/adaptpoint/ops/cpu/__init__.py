"""The Numba back end. Its functions trust the front to have checked their arguments."""

from functools import partial

from ..pooling import NeighborMax, NeighborSum
from . import pooling
from .narrow_attention import attention
from .dense import argsort, linear
from .edge_mlp import edge_mlp_max
from .sampling import farthest_point_sample
from .search import ball_query, knn

neighbor_max = partial(NeighborMax.apply, pooling)
neighbor_sum = partial(NeighborSum.apply, pooling)
