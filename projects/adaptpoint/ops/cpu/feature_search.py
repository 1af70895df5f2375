"""kNN in a feature space: a matrix product that is ranked as it is computed."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .lanes import NARROW, WIDE, load, multiply_add, store
from .launch import Array, Kernel, round_up
from .product import ROWS, panels, product
from .ranking import VACANT, clear, insert, outranks

_POINTS_AT_ONCE = 64


def feature_knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    (batch, count, _), wanted = points.shape, queries.shape[1]
    rows = F.pad(points, (0, 0, 0, round_up(count, ROWS) - count))
    columns = panels(queries.mT)
    distances = points.new_empty(batch, columns.shape[1] * WIDE, k)
    index = torch.empty_like(distances, dtype=torch.int64)
    _rank(columns.shape[:2].numel(), count, rows, rows.square().sum(2), columns, distances, index)
    distances = distances[:, :wanted] + queries.square().sum(2, keepdim=True)
    return distances.clamp_min_(0), index[:, :wanted].contiguous()


@Kernel
def _rank(
    task: int,
    count: int,
    points: Array,
    norms: Array,
    columns: Array,
    distances: Array,
    index: Array,
) -> None:
    b, panel = divmod(task, columns.shape[1])
    queries, k, groups = columns[b, panel], index.shape[2], WIDE // NARROW
    all_keys, all_ids = (
        np.empty((groups, k, NARROW), points.dtype),
        np.empty((groups, k, NARROW), np.int32),
    )
    clear(all_keys, all_ids)
    block = np.empty((_POINTS_AT_ONCE, WIDE), points.dtype)
    for start in range(0, count, _POINTS_AT_ONCE):
        size, rows = min(_POINTS_AT_ONCE, count - start), points[b, start:]
        for first in range(0, size, ROWS):
            dots = product(rows, first, queries, 0, len(queries))
            for row in range(first, first + ROWS):
                store(block, (row, 0), multiply_add(dots[row - first], -2, norms[b, start + row]))
        for group in range(groups):
            keys, ids = all_keys[group], all_ids[group]
            for row in range(size):
                key = load(block, (row, group * NARROW), NARROW)
                insert(key, start + row, keys, ids, outranks(key, start + row, keys, ids, k - 1))
    for query in range(WIDE):
        group, lane = divmod(query, NARROW)
        for rank in range(k):
            found = all_ids[group, rank, lane]  # vacant only where features overflowed to NaN
            index[b, panel * WIDE + query, rank] = 0 if found == VACANT else found
            distances[b, panel * WIDE + query, rank] = all_keys[group, rank, lane]
