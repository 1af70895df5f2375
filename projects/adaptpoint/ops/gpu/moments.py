"""The mean and variance of u_j − v_i over all edges, in Triton."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from .launch import jit_for_any_size
from .pooling import at, block_of_program, load_neighbors, pool, row_blocks, sizes_of


@triton.jit
def _load_sources(sources, source, channels, inside, width):
    return tl.load(at(sources, source, channels, width), inside & (source >= 0), float("inf"))


@jit_for_any_size
def _moments_forward(
    sources, index, centers, sums, total, n, m, k, width,
    CENTERS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    """This block's share of the means of e, e − pivot and (e − pivot)².

    The pivot is the batch's first edge. It keeps the variance's digits when the mean is large.
    """
    center, channels = block_of_program(width, CENTERS, CHANNELS)
    inside, exists = (center < total) & (channels < width), channels < width
    zero = tl.zeros((1, 1), tl.int32)
    first = load_neighbors(index, zero, 0, zero == 0, n, m, k)
    pivot = _load_sources(sources, first, channels, exists, width)
    pivot = tl.where(exists, pivot - tl.load(centers + channels, exists, 0.0), 0.0)
    origin = tl.load(at(centers, center, channels, width), inside, 0.0)
    summed = tl.zeros((CENTERS, CHANNELS), tl.float32)
    squared = tl.zeros((CENTERS, CHANNELS), tl.float32)
    for slot in range(k):
        source = load_neighbors(index, center, slot, center < total, n, m, k)
        edge = _load_sources(sources, source, channels, inside, width) - origin
        deviation = tl.where(inside, edge - pivot, 0.0)
        summed += deviation
        squared += deviation * deviation
    edge_count = total.to(tl.float32) * k
    row_block = tl.program_id(0) // tl.cdiv(width, CHANNELS)
    places = at(sums, 3 * row_block, channels, width)
    share = tl.sum(summed, 0)[None, :] / edge_count
    tl.store(places, tl.where(row_block == 0, share + pivot, share), exists)
    tl.store(places + width, share, exists)
    tl.store(places + 2 * width, tl.sum(squared, 0)[None, :] / edge_count, exists)


@jit_for_any_size
def _moments_backward(
    sources, index, centers, mean, d_mean, d_variance, d_sources, d_centers, total, n, m, k, width,
    CENTERS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    center, channels = block_of_program(width, CENTERS, CHANNELS)
    inside, exists = (center < total) & (channels < width), channels < width
    edge_count = total.to(tl.float32) * k
    offset = tl.load(d_mean + channels, exists, 0.0) / edge_count
    gain = 2 * tl.load(d_variance + channels, exists, 0.0) / edge_count
    average = tl.load(mean + channels, exists, 0.0)
    origin = tl.load(at(centers, center, channels, width), inside, 0.0)
    d_origin = tl.zeros((CENTERS, CHANNELS), tl.float32)
    for slot in range(k):
        source = load_neighbors(index, center, slot, center < total, n, m, k)
        readable = inside & (source >= 0)
        edge = tl.load(at(sources, source, channels, width), readable, 0.0) - origin
        d_edge = offset + gain * (edge - average)
        tl.atomic_add(at(d_sources, source, channels, width), d_edge, readable, sem="relaxed")
        d_origin -= d_edge
    tl.store(at(d_centers, center, channels, width), d_origin, inside)


class _EdgeMoments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sources: Tensor, centers: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        sums = sources.new_empty(row_blocks(index), 3, sources.shape[2])
        pool(_moments_forward, sources, index, centers, sums, **sizes_of(sources, index))
        mean, from_pivot, square = sums.sum(0)
        ctx.save_for_backward(sources, centers, index, mean)
        return mean, square.addcmul(from_pivot, from_pivot, value=-1).clamp_min_(0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_mean: Tensor, d_variance: Tensor) -> Any:
        sources, centers, index, mean = ctx.saved_tensors
        d_sources, d_centers = torch.zeros_like(sources), torch.empty_like(centers)
        pool(
            _moments_backward, sources, index, centers, mean, d_mean.contiguous(),
            d_variance.contiguous(), d_sources, d_centers, **sizes_of(sources, index),
        )  # fmt: skip
        return d_sources, d_centers, None


edge_moments = _EdgeMoments.apply
