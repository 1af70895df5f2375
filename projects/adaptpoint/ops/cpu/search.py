"""kNN and ball query among xyz points: one kernel that ranks by distance or by index."""

import math

import numpy as np
import torch
from torch import Tensor

from .lanes import NARROW, Vector, bits, filled, largest, load, lowest_bit
from .launch import Array, Kernel, blocks_of, helper
from .ranking import VACANT, clear, insert, outranks
from .tiles import load_xyz, sort_into_tiles, squared_distance, squared_gap, xyz_at

_NO_BALL = -1.0
_QUERIES_PER_TASK = 128


def knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    distances, index = _search(points.numpy(), queries.numpy(), k, _NO_BALL)
    return torch.from_numpy(distances), torch.from_numpy(index)


def ball_query(points: Tensor, centers: Tensor, radius: float, k: int) -> Tensor:
    cloud, queries = points.numpy(), centers.numpy()
    _, index = _search(cloud, queries, k, radius * radius)
    if (empty := index[..., 0] == VACANT).any():
        index[empty] = _search(cloud, queries, 1, _NO_BALL)[1][empty]
    return torch.from_numpy(index)


def _search(points: Array, queries: Array, k: int, squared_radius: float) -> tuple[Array, Array]:
    batch, count, _ = queries.shape
    size = max(16, math.isqrt(points.shape[1]) // 16)
    tiles = sort_into_tiles(points, size, points)
    tiles_serve_as_groups = queries is points and size == NARROW
    groups = tiles if tiles_serve_as_groups else sort_into_tiles(queries, NARROW, points)
    index = np.empty((batch, count, k), np.int64)
    distances = np.empty((batch, count, k if squared_radius == _NO_BALL else 0), points.dtype)
    tasks_per_cloud = blocks_of(_QUERIES_PER_TASK, count)
    limit = points.dtype.type(squared_radius)
    _rank_neighbors(
        batch * tasks_per_cloud, tasks_per_cloud, *tiles, size, *groups, limit, distances, index
    )
    return distances, index


@helper
def _reach(keys: Array, limit: float) -> Vector:
    """How far a point may lie from each query and still matter."""
    if limit == _NO_BALL:
        return load(keys, (len(keys) - 1, 0), NARROW)
    return filled(keys, limit, NARROW)


@helper
def _offer(
    xyz: Array,
    point_ids: Array,
    start: int,
    stop: int,
    query: Vector,
    limit: float,
    keys: Array,
    ids: Array,
) -> None:
    """Rank one tile's points. Inside a ball all keys are equal, which leaves index order."""
    for i in range(start, stop):
        distance = squared_distance(query, xyz_at(xyz, 0, i))
        if limit == _NO_BALL:
            key, eligible = distance, distance == distance  # every lane but those with NaN
        else:
            key, eligible = filled(keys, 0, NARROW), distance < limit
        beats_last = outranks(key, point_ids[i], keys, ids, len(keys) - 1)
        insert(key, point_ids[i], keys, ids, eligible & beats_last)


@Kernel
def _rank_neighbors(
    task: int,
    tasks_per_cloud: int,
    all_xyz: Array,
    all_ids: Array,
    all_codes: Array,
    all_boxes: Array,
    size: int,
    query_xyz: Array,
    query_ids: Array,
    query_codes: Array,
    query_boxes: Array,
    limit: float,
    distances: Array,
    index: Array,
) -> None:
    b, part = divmod(task, tasks_per_cloud)
    xyz, point_ids, codes, boxes = all_xyz[b], all_ids[b], all_codes[b], all_boxes[b]
    queries, group_boxes = query_xyz[b], query_boxes[b]
    _, count, k = index.shape
    points, blocks = len(codes), boxes.shape[1] // NARROW
    keys, ids = np.empty((k, NARROW), xyz.dtype), np.empty((k, NARROW), np.int32)
    seen_by = np.full(boxes.shape[1], -1, np.int32)

    start = part * _QUERIES_PER_TASK
    for first in range(start, min(start + _QUERIES_PER_TASK, count), NARROW):
        clear(keys, ids)
        query, lanes = load_xyz(queries, 0, first), min(NARROW, count - first)
        low, high = xyz_at(group_boxes, 0, first // NARROW), xyz_at(group_boxes, 3, first // NARROW)

        # The tiles beside the queries on the curve come first: they shorten the reach at once.
        home = 0
        for lane in range(lanes):
            home = min(np.searchsorted(codes, query_codes[b, first + lane]), points - 1) // size
            if seen_by[home] != first:
                seen_by[home] = first
                stop = min((home + 1) * size, points)
                _offer(xyz, point_ids, home * size, stop, query, limit, keys, ids)

        farthest = largest(_reach(keys, limit))
        for turn in range(blocks):
            outward = (turn + 1) // 2 if turn % 2 else -(turn // 2)
            block = home // NARROW + outward
            if block < 0:  # wraps around, without a division
                block += blocks
            elif block >= blocks:
                block -= blocks
            base = block * NARROW
            gaps = squared_gap(load_xyz(boxes, 0, base), load_xyz(boxes, 3, base), low, high)
            tiles = bits(gaps <= farthest)
            while tiles:
                tile = base + lowest_bit(tiles)
                tiles &= tiles - 1
                gap = squared_gap(query, query, xyz_at(boxes, 0, tile), xyz_at(boxes, 3, tile))
                if seen_by[tile] != first and bits(gap <= _reach(keys, limit)):
                    stop = min((tile + 1) * size, points)
                    _offer(xyz, point_ids, tile * size, stop, query, limit, keys, ids)
                    farthest = largest(_reach(keys, limit))

        for lane in range(lanes):
            row = query_ids[b, first + lane]
            for rank in range(k):
                index[b, row, rank] = ids[0 if ids[rank, lane] == VACANT else rank, lane]
            for rank in range(distances.shape[2]):
                distances[b, row, rank] = keys[rank, lane]
