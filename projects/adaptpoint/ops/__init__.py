"""Neighbour searches and pooling: checked fronts over Numba, Triton and plain torch."""

from .dense import argsort, attention, linear, matmul, offset_attention
from .lookup import gather
from .neighborhoods import edge_mlp_max, edge_moments, interpolate, neighbor_max, neighbor_sum
from .norms import norm_affine, scaled_and_shifted, spectrally_normalized
from .precision import full_precision, without_autocast
from .search import ball_query, farthest_point_sample, knn, match_points
