"""The Numba back end. Its functions trust the front to have checked their arguments."""

from functools import partial

from ..pooling import NeighborMax, NeighborSum
from . import pooling
from .dense import argsort, linear, matmul
from .edge_mlp import edge_mlp_max
from .feature_search import feature_knn
from .matching import match_points
from .narrow_attention import attention
from .offset_attention import offset_attention
from .sampling import farthest_point_sample
from .search import ball_query, knn

neighbor_max = partial(NeighborMax.apply, pooling)
neighbor_sum = partial(NeighborSum.apply, pooling)
