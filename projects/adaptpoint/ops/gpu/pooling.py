"""Maxima and weighted sums over neighbours in Triton, without gathering the neighbourhoods."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import Kernel, launch

_CENTERS, _CHANNELS = 16, 64  # a program's block


@triton.jit
def _block(
    total: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    width: tl.tensor,
    CENTERS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """This program's centers as rows of the batch, and for each of their channels: its place in
    the output, its place in point 0 of the features, and whether it exists."""
    across = tl.cdiv(width, CHANNELS)
    rows = (tl.program_id(0) // across).to(tl.int64) * CENTERS + tl.arange(0, CENTERS)[:, None]
    channels = tl.program_id(0) % across * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    return (
        rows,
        rows * width + channels,
        rows // m * n * width + channels,
        (rows < total) & (channels < width),
    )


@triton.jit
def _max_forward(
    features: tl.tensor,
    index: tl.tensor,
    maxima: tl.tensor,
    winners: tl.tensor,
    total: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    width: tl.tensor,
    K: tl.constexpr,
    CENTERS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    rows, output, origin, exists = _block(total, n, m, width, CENTERS, CHANNELS)
    neighbor = tl.load(index + rows * K, mask=rows < total, other=0)
    best = tl.load(features + origin + neighbor * width, mask=exists)
    winner = tl.zeros((CENTERS, CHANNELS), tl.int32) + neighbor.to(tl.int32)
    for slot in range(1, K):
        neighbor = tl.load(index + rows * K + slot, mask=rows < total, other=0)
        value = tl.load(features + origin + neighbor * width, mask=exists)
        winner = tl.where(value > best, neighbor.to(tl.int32), winner)
        best = tl.where(value > best, value, best)
    tl.store(maxima + output, best, mask=exists)
    tl.store(winners + output, winner, mask=exists)


@triton.jit
def _max_backward(
    d_features: tl.tensor,
    winners: tl.tensor,
    d_maxima: tl.tensor,
    total: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    width: tl.tensor,
    CENTERS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    _, output, origin, exists = _block(total, n, m, width, CENTERS, CHANNELS)
    winner = tl.load(winners + output, mask=exists, other=0).to(tl.int64)
    gradient = tl.load(d_maxima + output, mask=exists)
    tl.atomic_add(d_features + origin + winner * width, gradient, mask=exists, sem="relaxed")


@triton.jit
def _weighted_sum(
    features: tl.tensor,
    index: tl.tensor,
    weights: tl.tensor,
    sums: tl.tensor,
    total: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    width: tl.tensor,
    K: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    CENTERS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """sums = A · features for the sparse matrix A, or transposed, features += Aᵀ · sums."""
    rows, output, origin, exists = _block(total, n, m, width, CENTERS, CHANNELS)
    summed = tl.zeros((CENTERS, CHANNELS), tl.float32)
    if TRANSPOSED:
        summed = tl.load(sums + output, mask=exists)
    for slot in range(K):
        neighbor = tl.load(index + rows * K + slot, mask=rows < total, other=0)
        weight = tl.load(weights + rows * K + slot, mask=rows < total, other=0.0)
        if TRANSPOSED:
            tl.atomic_add(
                features + origin + neighbor * width, weight * summed, mask=exists, sem="relaxed"
            )
        else:
            summed += weight * tl.load(features + origin + neighbor * width, mask=exists)
    if not TRANSPOSED:
        tl.store(sums + output, summed, mask=exists)


def _pool(
    kernel: Kernel, features: Tensor, per_center: Tensor, *rest: Tensor, **options: int
) -> None:
    (batch, n, width), m = features.shape, per_center.shape[1]
    programs = triton.cdiv(batch * m, _CENTERS) * triton.cdiv(width, _CHANNELS)
    sizes = batch * m, n, m, width
    launch(
        kernel,
        programs,
        features,
        per_center,
        *rest,
        *sizes,
        CENTERS=_CENTERS,
        CHANNELS=_CHANNELS,
        **options,
    )


def max_forward(features: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    maxima = features.new_empty(*index.shape[:2], features.shape[2])
    winners = torch.empty_like(maxima, dtype=torch.int32)
    _pool(_max_forward, features, index, maxima, winners, K=index.shape[2])
    return maxima, winners


def max_backward(d_maxima: Tensor, winners: Tensor, d_features: Tensor) -> None:
    _pool(_max_backward, d_features, winners, d_maxima)


def sum_forward(features: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    sums = features.new_empty(*index.shape[:2], features.shape[2])
    _pool(_weighted_sum, features, index, weights, sums, K=index.shape[2], TRANSPOSED=False)
    return sums


def sum_backward(d_sums: Tensor, index: Tensor, weights: Tensor, d_features: Tensor) -> None:
    _pool(_weighted_sum, d_features, index, weights, d_sums, K=index.shape[2], TRANSPOSED=True)
