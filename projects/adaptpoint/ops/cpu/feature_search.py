"""kNN in a feature space: distances are ranked as they are computed, a block at a time."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .lanes import NARROW, WIDE, Vector, bits, filled, load, lowest_bit, multiply_add, store
from .launch import Array, Kernel, helper, round_up
from .product import ROWS, panels
from .ranking import clear, insert, outranks

_POINTS_AT_ONCE = 64


def feature_knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    (batch, count, _), query_count = points.shape, queries.shape[1]
    missing = round_up(count, ROWS) - count
    rows = F.pad(points, (0, 0, 0, missing)) if missing else points
    columns = panels(queries.mT)
    distances = points.new_empty(batch, columns.shape[1] * WIDE, k)
    index = torch.empty_like(distances, dtype=torch.int64)
    _rank(columns.shape[:2].numel(), count, rows, columns, distances, index)
    return distances[:, :query_count].contiguous(), index[:, :query_count].contiguous()


@helper
def _add_square(difference: Vector, total: Vector) -> Vector:
    return multiply_add(difference, difference, total)


@helper
def _squared_distances(points: Array, row: int, queries: Array) -> Vector:
    """From points[row : row + ROWS] to each column of `queries`.

    Direct differences, unlike ‖a‖² − 2a·b + ‖b‖², hold far from the origin.
    """
    a = b = c = d = filled(queries, 0, WIDE)
    for channel in range(len(queries)):
        values = load(queries, (channel, 0), WIDE)
        a = _add_square(values - points[row, channel], a)
        b = _add_square(values - points[row + 1, channel], b)
        c = _add_square(values - points[row + 2, channel], c)
        d = _add_square(values - points[row + 3, channel], d)
    return a, b, c, d


@helper
def _admit(
    block: Array,
    size: int,
    column: int,
    start: int,
    keys: Array,
    ids: Array,
    queued: Array,
    queued_ids: Array,
) -> None:
    """Few points interest any one query, so each lane queues its own, for a joint insertion."""
    last, lengths = len(keys) - 1, np.zeros(NARROW, np.int32)
    for row in range(size):
        lanes = bits(outranks(load(block, (row, column), NARROW), start + row, keys, ids, last))
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            queued[lengths[lane], lane] = block[row, column + lane]
            queued_ids[lengths[lane], lane] = start + row
            lengths[lane] += 1
    for turn in range(lengths.max()):
        key, candidate = load(queued, (turn, 0), NARROW), load(queued_ids, (turn, 0), NARROW)
        waiting = load(lengths, (0,), NARROW) > turn
        insert(key, candidate, keys, ids, waiting & outranks(key, candidate, keys, ids, last))


@Kernel
def _rank(
    task: int,
    count: int,
    points: Array,
    columns: Array,
    distances: Array,
    index: Array,
) -> None:
    b, panel = divmod(task, columns.shape[1])
    queries, k, groups = columns[b, panel], index.shape[2], WIDE // NARROW
    all_keys = np.empty((groups, k, NARROW), points.dtype)
    all_ids = np.empty((groups, k, NARROW), np.int32)
    clear(all_keys, all_ids)
    block = np.empty((_POINTS_AT_ONCE, WIDE), points.dtype)
    queued = np.empty((len(block), NARROW), block.dtype)
    queued_ids = np.empty((len(block), NARROW), np.int32)
    for start in range(0, count, _POINTS_AT_ONCE):
        size, rows = min(_POINTS_AT_ONCE, count - start), points[b, start:]
        for first in range(0, size, ROWS):
            squared = _squared_distances(rows, first, queries)
            for row in range(first, first + ROWS):
                store(block, (row, 0), squared[row - first])
        for group in range(groups):
            _admit(
                block,
                size,
                group * NARROW,
                start,
                all_keys[group],
                all_ids[group],
                queued,
                queued_ids,
            )
    for query in range(WIDE):
        group, lane = divmod(query, NARROW)
        for rank in range(k):
            index[b, panel * WIDE + query, rank] = all_ids[group, rank, lane]
            distances[b, panel * WIDE + query, rank] = all_keys[group, rank, lane]
