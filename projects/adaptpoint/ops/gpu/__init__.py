"""The Triton back end, for float32. It trusts the front to have checked the arguments."""

from functools import partial

from ..pooling import NeighborMax, NeighborSum
from . import pooling
from .edge_mlp import edge_mlp_max
from .moments import edge_moments
from .norms import norm_affine, power_iteration
from .search import ball_query, farthest_point_sample, knn

feature_knn = knn
neighbor_max = partial(NeighborMax.apply, pooling)
neighbor_sum = partial(NeighborSum.apply, pooling)
