"""Exact farthest-point sampling that revisits only the tiles a new pick can reach."""

import math

import numpy as np
import torch
from torch import Tensor

from .lanes import NARROW, bits, filled, largest, load, lowest_bit, maximum, smallest, store, where
from .launch import Array, Kernel, helper, round_up
from .tiles import load_xyz, sort_into_tiles, squared_distance, squared_gap, xyz_at

_TAKEN = -1  # below every distance, so that not even a duplicate is picked twice


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    cloud = points.numpy()
    size = round_up(max(64, math.isqrt(cloud.shape[1]) // 2), NARROW)
    tiles = sort_into_tiles(cloud, size, cloud)
    picks = np.empty((len(cloud), count), np.int64)
    _sample(len(cloud), tiles.xyz, tiles.ids, tiles.boxes, size, cloud.shape[1], picks)
    return torch.from_numpy(picks)


@helper
def _approach(xyz: Array, distances: Array, start: int, size: int, pick: tuple) -> float:
    """Lower one tile's distances by a new pick, and return the largest that is left."""
    farthest = filled(distances, _TAKEN, NARROW)
    for i in range(start, start + size, NARROW):
        old = load(distances, (i,), NARROW)
        new = squared_distance(load_xyz(xyz, 0, i), pick)
        new = where(new < old, new, old)
        store(distances, (i,), new)
        farthest = maximum(farthest, new)
    return largest(farthest)


@helper
def _lowest_id_at(distance: float, distances: Array, reach: Array, ids: Array, size: int) -> int:
    """The lowest index among the points that lie exactly `distance` from the picks."""
    lowest = filled(ids, len(ids), NARROW)
    for first in range(0, len(reach), NARROW):
        tiles = bits(load(reach, (first,), NARROW) == distance)
        while tiles:
            start = (first + lowest_bit(tiles)) * size
            tiles &= tiles - 1
            for i in range(start, start + size, NARROW):
                candidates = load(ids, (i,), NARROW)
                tied = load(distances, (i,), NARROW) == distance
                lowest = where(tied & (candidates < lowest), candidates, lowest)
    return smallest(lowest)


@Kernel
def _sample(
    b: int, all_xyz: Array, all_ids: Array, all_boxes: Array, size: int, points: int, picks: Array
) -> None:
    xyz, ids, boxes = all_xyz[b], all_ids[b], all_boxes[b]
    places = np.empty(points, np.int32)
    distances = np.full(len(ids), _TAKEN, xyz.dtype)
    reach = np.full(boxes.shape[1], _TAKEN, xyz.dtype)  # each tile's largest distance
    for i in range(points):
        places[ids[i]] = i
        distances[i] = reach[i // size] = np.inf

    picks[b, 0] = 0
    for step in range(1, picks.shape[1]):
        place = places[picks[b, step - 1]]
        distances[place] = _TAKEN
        pick = xyz_at(xyz, 0, place)
        for first in range(0, len(reach), NARROW):
            gap = squared_gap(load_xyz(boxes, 0, first), load_xyz(boxes, 3, first), pick, pick)
            tiles = bits(gap <= load(reach, (first,), NARROW))
            while tiles:
                tile = first + lowest_bit(tiles)
                tiles &= tiles - 1
                reach[tile] = _approach(xyz, distances, tile * size, size, pick)
        farthest = filled(reach, _TAKEN, NARROW)
        for first in range(0, len(reach), NARROW):
            farthest = maximum(farthest, load(reach, (first,), NARROW))
        picks[b, step] = _lowest_id_at(largest(farthest), distances, reach, ids, size)
