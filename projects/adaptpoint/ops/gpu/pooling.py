"""Maxima and weighted sums over neighbours in Triton, without gathering the neighbourhoods.

No kernel follows an index out of its cloud. Such a neighbour reads as infinity, so that it shows.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import Kernel, jit_for_any_size, launch

_CENTERS, _CHANNELS = 16, 64  # a program's block
MANY_SLOTS = 128  # from here on, a maximum's program takes one center and several slots at once


@triton.jit
def load_neighbors(index, center, slot, exists, n, m, k):
    """The row in the batch of the point in each slot, or −1 if there is none or no such point."""
    neighbor = tl.load(index + center.to(tl.int64) * k + slot, mask=exists, other=-1)
    return tl.where((neighbor >= 0) & (neighbor < n), center // m * n + neighbor.to(tl.int32), -1)


@triton.jit
def block_of_program(width, CENTERS: tl.constexpr, CHANNELS: tl.constexpr):
    """This program's centers, as a column of rows in the batch, and its channels, as a row."""
    across = tl.cdiv(width, CHANNELS)
    center = tl.program_id(0) // across * CENTERS + tl.arange(0, CENTERS)[:, None]
    return center, tl.program_id(0) % across * CHANNELS + tl.arange(0, CHANNELS)[None, :]


@triton.jit
def at(matrix, rows, channels, width):
    return matrix + rows.to(tl.int64) * width + channels


@jit_for_any_size
def _max_forward(
    features, index, maxima, winners, total, n, m, k, width,
    CENTERS: tl.constexpr, CHANNELS: tl.constexpr, SLOTS: tl.constexpr,
):  # fmt: skip
    """Blocks are (slots, centers, channels). A winner is a row in the batch."""
    center, channels = block_of_program(width, CENTERS, CHANNELS)
    best = tl.full((SLOTS, CENTERS, CHANNELS), float("-inf"), tl.float32)
    best_slot = tl.zeros((SLOTS, CENTERS, CHANNELS), tl.int32)
    for start in range(0, k, SLOTS):
        slot = start + tl.arange(0, SLOTS)[:, None, None]
        exists = (center < total)[None, :, :] & (slot < k)
        source = load_neighbors(index, center[None, :, :], slot, exists, n, m, k)
        readable = (source >= 0) & (channels < width)[None, :, :]
        places = at(features, source, channels[None, :, :], width)
        value = tl.load(places, mask=readable, other=float("inf"))
        value = tl.where(value != value, float("inf"), value)  # so that it shows in the result
        best_slot = tl.where(exists & (value > best), slot, best_slot)
        best = tl.where(exists & (value > best), value, best)
    peak = tl.max(best, 0)
    first_slot = tl.min(tl.where(best == peak[None, :, :], best_slot, k), 0)
    inside = (center < total) & (channels < width)
    winner = load_neighbors(index, center, first_slot, inside, n, m, k)
    tl.store(at(maxima, center, channels, width), peak, mask=inside)
    tl.store(at(winners, center, channels, width), winner, mask=inside)


@jit_for_any_size
def _max_backward(
    d_features, winners, d_maxima, total, width, CENTERS: tl.constexpr, CHANNELS: tl.constexpr
):
    center, channels = block_of_program(width, CENTERS, CHANNELS)
    inside = (center < total) & (channels < width)
    winner = tl.load(at(winners, center, channels, width), mask=inside, other=-1)
    gradient = tl.load(at(d_maxima, center, channels, width), mask=inside)
    places = at(d_features, winner, channels, width)
    tl.atomic_add(places, gradient, mask=winner >= 0, sem="relaxed")


@jit_for_any_size
def _weighted_sum(
    features, index, weights, sums, total, n, m, k, width,
    TRANSPOSED: tl.constexpr, CENTERS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    """sums = A · features for the sparse matrix A, or transposed, features += Aᵀ · sums."""
    center, channels = block_of_program(width, CENTERS, CHANNELS)
    inside = (center < total) & (channels < width)
    summed = tl.zeros((CENTERS, CHANNELS), tl.float32)
    if TRANSPOSED:
        summed = tl.load(at(sums, center, channels, width), mask=inside)
    for slot in range(k):
        source = load_neighbors(index, center, slot, center < total, n, m, k)
        weight = tl.load(at(weights, center, slot, k), mask=center < total, other=0.0)
        places, readable = at(features, source, channels, width), inside & (source >= 0)
        if TRANSPOSED:
            tl.atomic_add(places, weight * summed, mask=readable, sem="relaxed")
        else:
            summed += weight * tl.load(places, mask=readable, other=float("inf"))
    if not TRANSPOSED:
        tl.store(at(sums, center, channels, width), summed, mask=inside)


def pool(
    kernel: Kernel, features: Tensor, per_center: Tensor, *rest: Tensor, **options: int
) -> None:
    """Launch over blocks of centers and channels. `per_center` is (B, M, ...)."""
    total, width = per_center.shape[:2].numel(), features.shape[2]
    options = {"CENTERS": _CENTERS, "CHANNELS": _CHANNELS, **options}
    programs = triton.cdiv(total, options["CENTERS"]) * triton.cdiv(width, _CHANNELS)
    launch(kernel, programs, features, per_center, *rest, total=total, width=width, **options)


def row_blocks(index: Tensor) -> int:
    """How many blocks of centers `pool` makes."""
    return triton.cdiv(index.shape[:2].numel(), _CENTERS)


def sizes_of(features: Tensor, index: Tensor) -> dict[str, int]:
    return {"n": features.shape[1], "m": index.shape[1], "k": index.shape[2]}


def max_forward(features: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    maxima = features.new_empty(*index.shape[:2], features.shape[2])
    winners = torch.empty_like(maxima, dtype=torch.int32)
    block = {"CENTERS": 1, "SLOTS": 32} if index.shape[2] >= MANY_SLOTS else {"SLOTS": 1}
    pool(_max_forward, features, index, maxima, winners, **sizes_of(features, index), **block)
    return maxima, winners


def max_backward(d_maxima: Tensor, winners: Tensor, d_features: Tensor) -> None:
    pool(_max_backward, d_features, winners, d_maxima)


def sum_forward(features: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    sums = features.new_empty(*index.shape[:2], features.shape[2])
    sizes = sizes_of(features, index)
    pool(_weighted_sum, features, index, weights, sums, TRANSPOSED=False, **sizes)
    return sums


def sum_backward(d_sums: Tensor, index: Tensor, weights: Tensor, d_features: Tensor) -> None:
    sizes = sizes_of(d_features, index)
    pool(_weighted_sum, d_features, index, weights, d_sums, TRANSPOSED=True, **sizes)
