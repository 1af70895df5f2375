"""Attention with narrow heads over many points, where torch's CPU kernel leaves its vectors idle.

Queries lie across the lanes, so the softmax needs no reduction within a vector. Scores are in
units of log 2.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .lanes import NARROW, WIDE, exp2, filled, load, maximum, multiply_add, store
from .launch import Array, Kernel, helper, round_up
from .product import ROWS, narrow_product, panels, product

_KEYS_AT_ONCE = 48  # their scores and gradients stay in the first-level cache


def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    width = queries.shape[3]
    suits = width <= 32 and queries.shape[2] >= 128 and keys.shape == values.shape == queries.shape
    if not suits or queries.dtype == torch.float64:
        return F.scaled_dot_product_attention(queries, keys, values)
    scaled = queries.float() * (math.log2(math.e) / math.sqrt(width))
    padding = 0, round_up(width, 16) - width  # zeros change no score
    heads = (part.float().flatten(0, 1) for part in (scaled, keys, values))
    mixed = _Attention.apply(*(F.pad(part, padding) if padding[1] else part for part in heads))
    return mixed[..., :width].unflatten(0, queries.shape[:2]).to(queries.dtype)


def _whole_panels(rows: Tensor) -> Tensor:
    """Repeat the last row, which as a key changes no maximum."""
    missing = round_up(rows.shape[1], WIDE) - rows.shape[1]
    return torch.cat([rows, rows[:, -1:].expand(-1, missing, -1)], 1)


def _rows(columns: Tensor, count: int) -> Tensor:
    return columns.mT.flatten(1, 2)[:, :count]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        count, keys, values = keys.shape[1], _whole_panels(keys), _whole_panels(values)
        columns = panels(queries.mT)
        mixed, totals = torch.zeros_like(columns), columns.new_empty(*columns.shape[:2], 2, WIDE)
        _forward(columns.shape[:2].numel(), count, columns, keys, values, mixed, totals)
        outputs = _rows(mixed, count)
        log_totals = totals[:, :, 0] + totals[:, :, 1].log2()
        ctx.save_for_backward(columns, keys, values, outputs, log_totals)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_outputs: Tensor) -> Any:
        columns, keys, values, outputs, log_totals = ctx.saved_tensors
        count = outputs.shape[1]
        expected = panels((d_outputs * outputs).sum(2)[:, None])[:, :, 0]
        d_columns, d_keys, d_values = map(torch.zeros_like, (columns, keys, values))
        _backward(
            len(keys),
            count,
            columns,
            keys,
            values,
            log_totals,
            panels(d_outputs.mT),
            expected.contiguous(),
            d_columns,
            d_keys,
            d_values,
        )
        return (
            _rows(d_columns, count) * math.log(2),
            d_keys[:, :count] * math.log(2),
            d_values[:, :count],
        )


@helper
def _accumulate(target: Array, kept: Any, left: Array, right: Array, depth: int) -> None:
    """target = kept · target + left[:depth]ᵀ @ right[:depth]."""
    for first in range(0, len(target), ROWS):
        added = product(left.T, first, right, 0, depth)
        for row in range(first, first + ROWS):
            held = load(target, (row, 0), WIDE)
            store(target, (row, 0), multiply_add(held, kept, added[row - first]))


@Kernel
def _forward(
    task: int, count: int, columns: Array, keys: Array, values: Array, mixed: Array, totals: Array
) -> None:
    head, panel = divmod(task, columns.shape[1])
    queries, output = columns[head, panel], mixed[head, panel]
    scores = np.empty((_KEYS_AT_ONCE, WIDE), np.float32)
    peak, total = filled(scores, -np.inf, WIDE), filled(scores, 0, WIDE)
    for start in range(0, count, _KEYS_AT_ONCE):
        size, old_peak, block = min(_KEYS_AT_ONCE, count - start), peak, keys[head, start:]
        for first in range(0, size, ROWS):
            dots = product(block, first, queries, 0, len(queries))
            for row in range(ROWS):
                store(scores, (first + row, 0), dots[row])
                peak = maximum(dots[row], peak)
        kept = exp2(old_peak - peak)
        total = total * kept
        for row in range(size):
            weight = exp2(load(scores, (row, 0), WIDE) - peak)
            store(scores, (row, 0), weight)
            total = total + weight
        _accumulate(output, kept, values[head, start:], scores, size)
    for row in range(len(output)):
        store(output, (row, 0), load(output, (row, 0), WIDE) / total)
    store(totals, (head, panel, 0, 0), peak)
    store(totals, (head, panel, 1, 0), total)


@helper
def _add_over_queries(target: Array, size: int, weights: Array, rows: Array) -> None:
    """target[:size] += weights[:size] @ rows."""
    for first in range(0, size, ROWS):
        for column in range(0, rows.shape[1], NARROW):
            added = narrow_product(weights, first, rows, column, WIDE)
            for row in range(first, first + ROWS):
                held = load(target, (row, column), NARROW)
                store(target, (row, column), held + added[row - first])


@Kernel
def _backward(
    head: int,
    count: int,
    columns: Array,
    keys: Array,
    values: Array,
    log_totals: Array,
    d_mixed: Array,
    expected: Array,
    d_columns: Array,
    d_keys: Array,
    d_values: Array,
) -> None:
    weights = np.empty((_KEYS_AT_ONCE, WIDE), np.float32)
    d_scores, width = np.empty_like(weights), columns.shape[2]
    for panel in range(columns.shape[1]):
        queries, d_output = columns[head, panel], d_mixed[head, panel]
        query_rows, d_output_rows = queries.T.copy(), d_output.T.copy()
        for start in range(0, count, _KEYS_AT_ONCE):
            size = min(_KEYS_AT_ONCE, count - start)
            key_block, value_block = keys[head, start:], values[head, start:]
            for first in range(0, size, ROWS):
                dots = product(key_block, first, queries, 0, width)
                for row in range(ROWS):
                    score = dots[row] - load(log_totals, (head, panel, 0), WIDE)
                    store(weights, (first + row, 0), exp2(score))
                dots = product(value_block, first, d_output, 0, width)
                for row in range(ROWS):
                    surplus = dots[row] - load(expected, (head, panel, 0), WIDE)
                    weight = load(weights, (first + row, 0), WIDE)
                    store(d_scores, (first + row, 0), surplus * weight)
            _accumulate(d_columns[head, panel], 1, key_block, d_scores, size)
            _add_over_queries(d_keys[head, start:], size, d_scores, query_rows)
            _add_over_queries(d_values[head, start:], size, weights, d_output_rows)
