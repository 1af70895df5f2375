"""PCT's attention, one panel of its N × N shares at a time, in cache.

Each point gives itself out to all others. The givers lie across the lanes, so the softmax needs no
reduction within a vector.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .. import plain
from .lanes import WIDE, exp2, filled, load, maximum, multiply_add, store
from .launch import Array, Kernel, blocks_of, helper
from .product import ROWS, panels, product

_FEWEST_TASKS = 8  # a smaller batch splits each cloud's givers, so that threads have work
_LOG2_E = math.log2(math.e)


def offset_attention(queries: Tensor, values: Tensor) -> Tensor:
    if queries.dtype == torch.float64:
        return plain.offset_attention(queries, values)
    count, width = values.shape[1:]
    whole_panels = (
        F.pad(part.float(), (0, -part.shape[2] % WIDE, 0, -count % WIDE)).contiguous()
        for part in (queries, values)
    )
    return _OffsetAttention.apply(*whole_panels, count)[:, :count, :width]


def _tasks(queries: Tensor) -> tuple[int, int]:
    """The number of clouds, and of tasks for each."""
    return len(queries), min(blocks_of(len(queries), _FEWEST_TASKS), queries.shape[1] // WIDE)


def _joined(parts: Tensor) -> Tensor:
    """(B, N, C), from each task's share of the (B, tasks, panels, N, WIDE) sum."""
    return parts.transpose(2, 3).sum(1).flatten(2)


class _OffsetAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, values: Tensor, count: int) -> Tensor:
        tasks, (size, width) = _tasks(queries), values.shape[1:]
        sums = values.new_zeros(*tasks, width // WIDE, size, WIDE)
        received = values.new_zeros(*tasks, size, WIDE)
        columns = panels(queries.mT)
        _forward(math.prod(tasks), count, queries, columns, panels(values), sums, received)
        totals = received.sum((1, 3))[..., None] + plain.LEAST_RECEIVED
        means = _joined(sums) / totals
        ctx.save_for_backward(queries, columns, values, totals, means)
        ctx.count = count
        return means

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_means: Tensor) -> Any:
        queries, columns, values, totals, means = ctx.saved_tensors
        tasks, query_panels, value_columns = _tasks(queries), panels(queries), panels(values.mT)
        d_sums = (d_means / totals).contiguous()
        d_of_takers = queries.new_zeros(*tasks, *query_panels.shape[1:])
        d_of_givers, d_values = torch.empty_like(columns), torch.empty_like(value_columns)
        _backward(
            math.prod(tasks),
            ctx.count,
            queries,
            columns,
            query_panels,
            queries.mT.contiguous(),
            value_columns,
            d_sums,
            d_sums.mT.contiguous(),
            -(d_sums * means).sum(2),
            d_of_takers,
            d_of_givers,
            d_values,
        )
        d_queries = _joined(d_of_takers) + d_of_givers.mT.flatten(1, 2)
        return d_queries, d_values.mT.flatten(1, 2), None


@helper
def _multiply(target: Array, left: Array, right: Array) -> None:
    """target = left @ right, for one panel of columns."""
    for first in range(0, len(target), ROWS):
        outputs = product(left, first, right, 0, len(right))
        for row in range(ROWS):
            store(target, (first + row, 0), outputs[row])


@helper
def _add_from_givers(targets: Array, weights: Array, sources: Array, start: int) -> None:
    """targets += weights @ sources[start : start + WIDE], where both are cut into panels."""
    for panel in range(len(targets)):
        target, right = targets[panel], sources[panel, start:]
        for first in range(0, len(target), ROWS):
            added = product(weights, first, right, 0, WIDE)
            for row in range(first, first + ROWS):
                store(target, (row, 0), load(target, (row, 0), WIDE) + added[row - first])


@helper
def _fill_shares(shares: Array, queries: Array, givers: Array, start: int, count: int) -> None:
    """What each point takes from the givers from `start` on. Padding neither gives nor takes."""
    _multiply(shares, queries, givers)
    peak, total = filled(shares, -np.inf, WIDE), filled(shares, 0, WIDE)
    for row in range(count):
        peak = maximum(load(shares, (row, 0), WIDE), peak)
    for row in range(count):
        weight = exp2((load(shares, (row, 0), WIDE) - peak) * _LOG2_E)
        store(shares, (row, 0), weight)
        total = total + weight
    inverse = 1 / total
    for row in range(count):
        store(shares, (row, 0), load(shares, (row, 0), WIDE) * inverse)
    shares[count:].fill(0)
    if start + WIDE > count:
        shares[:, count - start :].fill(0)


@Kernel
def _forward(
    task: int,
    count: int,
    queries: Array,
    columns: Array,
    values: Array,
    sums: Array,
    received: Array,
) -> None:
    b, part = divmod(task, sums.shape[1])
    shares, taken = np.empty((queries.shape[1], WIDE), np.float32), received[b, part]
    for panel in range(part, columns.shape[1], sums.shape[1]):
        _fill_shares(shares, queries[b], columns[b, panel], panel * WIDE, count)
        _add_from_givers(sums[b, part], shares, values[b], panel * WIDE)
        for row in range(count):
            store(taken, (row, 0), load(taken, (row, 0), WIDE) + load(shares, (row, 0), WIDE))


@Kernel
def _backward(
    task: int,
    count: int,
    queries: Array,
    columns: Array,
    query_panels: Array,
    queries_transposed: Array,
    value_columns: Array,
    d_sums: Array,
    d_sums_transposed: Array,
    d_totals: Array,
    d_of_takers: Array,
    d_of_givers: Array,
    d_values: Array,
) -> None:
    b, part = divmod(task, d_of_takers.shape[1])
    shares = np.empty((queries.shape[1], WIDE), np.float32)
    d_scores = np.empty_like(shares)
    for panel in range(part, columns.shape[1], d_of_takers.shape[1]):
        _fill_shares(shares, queries[b], columns[b, panel], panel * WIDE, count)
        _multiply(d_values[b, panel], d_sums_transposed[b], shares)
        _multiply(d_scores, d_sums[b], value_columns[b, panel])
        expected = filled(shares, 0, WIDE)
        for row in range(len(shares)):
            d_share = load(d_scores, (row, 0), WIDE) + d_totals[b, row]
            store(d_scores, (row, 0), d_share)
            expected = multiply_add(d_share, load(shares, (row, 0), WIDE), expected)
        for row in range(len(shares)):
            surplus = load(d_scores, (row, 0), WIDE) - expected
            store(d_scores, (row, 0), surplus * load(shares, (row, 0), WIDE))
        _multiply(d_of_givers[b, panel], queries_transposed[b], d_scores)
        _add_from_givers(d_of_takers[b, part], d_scores, query_panels[b], panel * WIDE)
