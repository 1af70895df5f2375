"""For each GPU op, a small input that needs the same compiled kernels as a given call.

Values are small integers. Their distances and products are then exact in any order and in TF32,
so a kernel must pick the same neighbours and winners as its plain twin, ties included.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .edge_mlp import slots_per_tile
from .launch import product_precision
from .pooling import MANY_SLOTS
from .search import sampling_block, search_slots

_POINTS, _CENTERS = 150, 11  # more than one block of each, and the last one partly filled


class Trial(NamedTuple):
    variant: Callable[..., tuple[Any, ...]]  # from a call's arguments: what decides its kernels
    arguments: Callable[..., tuple[Any, ...]]  # from a generator and a variant: a small call's
    tolerance: float = 1e-5  # as a share of each result's largest value


def _integers(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.randint(-4, 5, shape, generator=generator).float()


def _index(generator: torch.Generator, k: int) -> Tensor:
    return torch.randint(_POINTS, (2, _CENTERS, k), generator=generator)


def _sampling(generator: torch.Generator, block: int) -> tuple[Any, ...]:
    overflows = sampling_block(block + 1) == block
    return _integers(generator, 2, block + 50 if overflows else block - 50, 3), 8


def _balls(generator: torch.Generator, k: int) -> tuple[Any, ...]:
    centers = 2 * _integers(generator, 2, _CENTERS, 3)  # some are so far out that they are empty
    return _integers(generator, 2, _POINTS, 3), centers, 3.5, k


def _nearest(generator: torch.Generator, k: int, width: int) -> tuple[Any, ...]:
    points = _integers(generator, 2, _POINTS + k, width)
    return points, _integers(generator, 2, _CENTERS, width), k


def _maxima(generator: torch.Generator, width: int, has_many_slots: bool) -> tuple[Any, ...]:
    k = MANY_SLOTS + 5 if has_many_slots else 5
    return _integers(generator, 2, _POINTS, width).requires_grad_(), _index(generator, k)


def _sums(generator: torch.Generator, width: int) -> tuple[Any, ...]:
    features = _integers(generator, 2, _POINTS, width).requires_grad_()
    return features, _index(generator, 5), _integers(generator, 2, _CENTERS, 5)


def _edge_variant(
    sources: Tensor, centers: Tensor, index: Tensor, weight: Tensor, moments: bool, slope: float
) -> tuple[Any, ...]:
    return *weight.shape, slots_per_tile(index.shape[2]), moments, product_precision(sources.device)


def _edges(
    generator: torch.Generator, width: int, depth: int, slots: int, moments: bool, precision: str
) -> tuple[Any, ...]:
    spans_tiles = slots_per_tile(slots + 1) == slots
    return (
        _integers(generator, 2, _POINTS, depth).requires_grad_(),
        _integers(generator, 2, _CENTERS, depth).requires_grad_(),
        _index(generator, slots + 5 if spans_tiles else slots - 1),
        _integers(generator, width, depth).requires_grad_(),
        moments,
        0.25,
    )


def _moments(generator: torch.Generator, width: int) -> tuple[Any, ...]:
    sources = _integers(generator, 2, _POINTS, width).requires_grad_()
    centers = _integers(generator, 2, _CENTERS, width).requires_grad_()
    return sources, centers, _index(generator, 5)


def _norm(generator: torch.Generator, width: int) -> tuple[Any, ...]:
    mean, root, weight, bias = _integers(generator, 4, width)
    return *(vector.clone().requires_grad_() for vector in (mean, root**2, weight, bias)), 0.5


def _matrix(generator: torch.Generator, height: int, width: int) -> tuple[Any, ...]:
    right = _integers(generator, width) + 0.5
    return _integers(generator, height, width), torch.zeros(height), right


_KNN = Trial(lambda points, queries, k: (search_slots(k), points.shape[2]), _nearest)

TRIALS = {
    "farthest_point_sample": Trial(
        lambda points, count: (sampling_block(points.shape[1]),), _sampling
    ),
    "ball_query": Trial(lambda points, centers, radius, k: (search_slots(k),), _balls),
    "knn": _KNN,
    "feature_knn": _KNN,
    "neighbor_max": Trial(
        lambda features, index: (features.shape[2], index.shape[2] >= MANY_SLOTS), _maxima
    ),
    "neighbor_sum": Trial(lambda features, index, weights: (features.shape[2],), _sums),
    "edge_moments": Trial(lambda sources, centers, index: (sources.shape[2],), _moments, 1e-4),
    "norm_affine": Trial(lambda mean, *_: (len(mean),), _norm),
    "power_iteration": Trial(lambda matrix, left, right: tuple(matrix.shape), _matrix, 1e-4),
    # The moments' gradients are no integers, and TF32 rounds them.
    "edge_mlp_max": Trial(_edge_variant, _edges, tolerance=1e-2),
}
