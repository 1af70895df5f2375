"""max_j W · act(u_j − v_i) with the edges' moments, one neighbourhood at a time, in cache."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .lanes import WIDE, filled, load, multiply_add, store, where
from .launch import Array, Kernel, blocks_of, helper
from .product import ROWS, padded, panels, product

_CENTERS_PER_TASK = 32


def edge_mlp_max(
    sources: Tensor, centers: Tensor, index: Tensor, weight: Tensor, moments: bool, slope: float
) -> tuple[Tensor, Tensor, Tensor]:
    return _EdgeMLPMax.apply(sources, centers, index, weight, moments, slope)


class _EdgeMLPMax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        sources: Tensor,
        centers: Tensor,
        index: Tensor,
        weight: Tensor,
        moments: bool,
        slope: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        batch, count, k = index.shape
        matrix = panels(weight.T)
        width, tasks_per_cloud = len(matrix) * WIDE, blocks_of(_CENTERS_PER_TASK, count)
        maxima = sources.new_empty(batch, count, width)
        winners = torch.empty_like(maxima, dtype=torch.int32)
        sums = sources.new_zeros(batch * tasks_per_cloud, 2, width)
        ctx.moments, ctx.slope = moments, sources.detach().numpy().dtype.type(slope)
        _forward(
            len(sums),
            tasks_per_cloud,
            ctx.slope,
            sources,
            centers,
            index,
            matrix,
            moments,
            maxima,
            winners,
            sums,
        )
        ctx.save_for_backward(sources, centers, index, weight, winners)
        mean, mean_square = sums[..., : len(weight)].sum(0) / (batch * count * k)
        return maxima[..., : len(weight)], mean, mean_square

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_maxima: Tensor, d_mean: Tensor, d_square: Tensor) -> Any:
        """The maxima reach only their winners. The moments reach an edge a by gain · a + offset,
        and the weight by the edges' Gram matrix, so no edge output is computed again."""
        sources, centers, index, weight, winners = ctx.saved_tensors
        batch, depth = len(sources), sources.shape[2]
        d_mean, d_square = d_mean / index.numel(), 2 * d_square / index.numel()
        wants_d_weight = ctx.needs_input_grad[3]
        matrix = padded(weight)
        padded_depth = matrix.shape[1]
        # An array without rows tells the kernel to skip that part.
        gram_rows = padded_depth if ctx.moments else 0
        d_weight_rows = len(weight) if wants_d_weight else 0
        gain = panels(matrix[:, :gram_rows].T * d_square @ matrix)
        offset = d_mean @ matrix
        d_sources, d_centers = torch.zeros_like(sources), torch.empty_like(centers)
        d_weights = matrix.new_zeros(batch, d_weight_rows, padded_depth)
        grams = matrix.new_zeros(batch, gram_rows + 1, padded_depth)
        _backward(
            batch,
            ctx.slope,
            sources,
            centers,
            index,
            matrix,
            winners,
            d_maxima.contiguous(),
            gain,
            offset,
            d_sources,
            d_centers,
            d_weights,
            grams,
        )
        if not wants_d_weight:
            return d_sources, d_centers, None, None, None, None
        d_weight = d_weights.sum(0)
        if ctx.moments:
            sums = grams.sum(0)
            edge_sum, upper_half = sums[-1], sums[:-1].triu()
            gram = upper_half + upper_half.triu(1).T
            d_weight += d_mean[:, None] * edge_sum + d_square[:, None] * matrix @ gram
        return d_sources, d_centers, None, d_weight[:, :depth], None, None


@helper
def _fill_edges(slope: float, sources: Array, center: Array, neighbors: Array, edges: Array) -> int:
    """Write act(u_j − v) in whole tiles of rows, leaving out a ball's padding.

    Returns the number of rows. Row 0 also stands for the k − rows copies that were left out.
    """
    distinct = len(neighbors)
    while distinct > 1 and neighbors[distinct - 1] == neighbors[0]:
        distinct -= 1
    rows = (distinct + ROWS - 1) // ROWS * ROWS
    for row in range(rows):
        j = np.uintp(neighbors[row if row < distinct else 0])
        for c in range(len(center)):
            value = sources[j, c] - center[c]
            edges[row, c] = value * slope if value < 0 else value
    return rows


@Kernel
def _forward(
    task: int,
    tasks_per_cloud: int,
    slope: float,
    sources: Array,
    centers: Array,
    index: Array,
    matrix: Array,
    moments: bool,
    maxima: Array,
    winners: Array,
    sums: Array,
) -> None:
    b, part = divmod(task, tasks_per_cloud)
    _, count, k = index.shape
    depth = sources.shape[2]
    edges = np.empty((k + ROWS, depth), sources.dtype)
    for i in range(part * _CENTERS_PER_TASK, min((part + 1) * _CENTERS_PER_TASK, count)):
        rows = _fill_edges(slope, sources[b], centers[b, i], index[b, i], edges)
        for panel in range(len(matrix)):
            right, column = matrix[panel], panel * WIDE
            best, winner = filled(edges, -np.inf, WIDE), filled(winners, 0, WIDE)
            total = load(sums, (task, 0, column), WIDE)
            squares = load(sums, (task, 1, column), WIDE)
            for first in range(0, rows, ROWS):
                outputs = product(edges, first, right, 0, depth)
                for row in range(first, first + ROWS):
                    output = outputs[row - first]
                    winner = where(output > best, row, winner)
                    best = where(output > best, output, best)
                    if moments:
                        counted = output * (1 + k - rows) if row == 0 else output
                        total, squares = total + counted, multiply_add(counted, output, squares)
            store(maxima, (b, i, column), best)
            store(winners, (b, i, column), winner)
            store(sums, (task, 0, column), total)
            store(sums, (task, 1, column), squares)


@helper
def _add_scaled(target: Array, row: int, scale: float, source: Array, source_row: int) -> None:
    for c in range(0, target.shape[1], WIDE):
        added = load(source, (source_row, c), WIDE)
        store(target, (row, c), multiply_add(scale, added, load(target, (row, c), WIDE)))


@helper
def _through_moments(
    edges: Array, rows: int, k: int, gain: Array, offset: Array, d_edges: Array, gram: Array
) -> None:
    """Start the edges' gradient, and add to the Gram matrix's upper half and the sum below it."""
    padded_depth = edges.shape[1]
    for panel in range(len(gain)):
        right, column = gain[panel], panel * WIDE
        for first in range(0, rows, ROWS):
            outputs = product(edges, first, right, 0, padded_depth)
            for row in range(first, first + ROWS):
                gradient = outputs[row - first] + load(offset, (column,), WIDE)
                store(d_edges, (row, column), gradient * (1 + k - rows if row == 0 else 1))
    for row in range(rows):
        _add_scaled(gram, padded_depth, 1 + k - rows if row == 0 else 1, edges, row)
    transposed = edges.T
    for first in range(0, padded_depth, ROWS):
        for column in range(first // WIDE * WIDE, padded_depth, WIDE):
            outputs = product(transposed, first, edges, column, rows)
            left_out = load(edges, (0, column), WIDE) * (k - rows)
            for row in range(first, first + ROWS):
                added = multiply_add(edges[0, row], left_out, outputs[row - first])
                store(gram, (row, column), load(gram, (row, column), WIDE) + added)


@Kernel
def _backward(
    b: int,
    slope: float,
    sources: Array,
    centers: Array,
    index: Array,
    weight: Array,
    winners: Array,
    d_maxima: Array,
    gain: Array,
    offset: Array,
    d_sources: Array,
    d_centers: Array,
    d_weights: Array,
    grams: Array,
) -> None:
    _, count, k = index.shape
    depth, d_weight, gram = sources.shape[2], d_weights[b], grams[b]
    edges = np.zeros((k + ROWS, weight.shape[1]), sources.dtype)
    d_edges = np.empty_like(edges)
    for i in range(count):
        rows = _fill_edges(slope, sources[b], centers[b, i], index[b, i], edges)
        if len(gram) > 1:
            _through_moments(edges, rows, k, gain, offset, d_edges, gram)
        else:
            d_edges[:rows].fill(0)
        for channel in range(len(weight)):
            gradient, winner = d_maxima[b, i, channel], winners[b, i, channel]
            _add_scaled(d_edges, winner, gradient, weight, channel)
            if len(d_weight):
                _add_scaled(d_weight, channel, gradient, edges, winner)
        d_centers[b, i].fill(0)
        for row in range(rows):
            j = np.uintp(index[b, i, row if row < k else 0])
            for c in range(depth):
                passed = d_edges[row, c] if edges[row, c] > 0 else d_edges[row, c] * slope
                d_sources[b, j, c] += passed
                d_centers[b, i, c] -= passed
