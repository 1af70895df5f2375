"""Sorts a cloud along a Z-order curve into tiles with bounding boxes, which searches can skip."""

from typing import NamedTuple

import numpy as np

from .lanes import NARROW, Vector, load, maximum
from .launch import Array, Kernel, helper, round_up

_AXIS_BITS = 10


class Tiles(NamedTuple):
    """A batch of sorted clouds. The last tile is filled up with copies of the last point."""

    xyz: Array  # (B, 3, tiles × size)
    ids: Array  # (B, tiles × size): each point's index in its cloud
    codes: Array  # (B, N): positions on the curve, rising
    boxes: Array  # (B, 6, tiles rounded up to whole vectors): lower corner, upper corner


def sort_into_tiles(points: Array, size: int, frame: Array) -> Tiles:
    """Tile (B, N, 3) points, on a curve through the bounding boxes of the clouds `frame`."""
    batch, count, _ = points.shape
    padded = round_up(count, size)
    tiles = Tiles(
        np.empty((batch, 3, padded), points.dtype),
        np.empty((batch, padded), np.int32),
        np.empty((batch, count), np.int32),
        np.full((batch, 6, round_up(padded // size, NARROW)), np.inf, points.dtype),
    )
    _sort(batch, points, frame, size, *tiles)
    return tiles


@helper
def _interleaved(cell: int) -> int:
    """Move bit i to place 3i."""
    cell = (cell | cell << 16) & 0x030000FF
    cell = (cell | cell << 8) & 0x0300F00F
    cell = (cell | cell << 4) & 0x030C30C3
    return (cell | cell << 2) & 0x09249249


@helper
def _curve_keys(points: Array, frame: Array) -> Array:
    """Each point's place on the curve in the upper 32 bits, and its index in the lower."""
    x0, y0, z0 = x1, y1, z1 = frame[0, 0], frame[0, 1], frame[0, 2]
    for i in range(len(frame)):
        x0, y0, z0 = min(x0, frame[i, 0]), min(y0, frame[i, 1]), min(z0, frame[i, 2])
        x1, y1, z1 = max(x1, frame[i, 0]), max(y1, frame[i, 1]), max(z1, frame[i, 2])
    last_cell = 2**_AXIS_BITS - 1
    scale = last_cell / max(x1 - x0, y1 - y0, z1 - z0, 1e-30)
    keys = np.empty(len(points), np.int64)
    for i in range(len(points)):
        x = _interleaved(min(max(int((points[i, 0] - x0) * scale), 0), last_cell))
        y = _interleaved(min(max(int((points[i, 1] - y0) * scale), 0), last_cell))
        z = _interleaved(min(max(int((points[i, 2] - z0) * scale), 0), last_cell))
        keys[i] = (x | y << 1 | z << 2) << 32 | i
    return keys


@helper
def _radix_sorted(keys: Array) -> Array:
    spare, starts = np.empty_like(keys), np.empty(2**_AXIS_BITS, np.int64)
    digit = 2**_AXIS_BITS - 1
    for shift in range(32, 32 + 3 * _AXIS_BITS, _AXIS_BITS):
        starts.fill(0)
        for key in keys:
            starts[key >> shift & digit] += 1
        total = 0
        for bucket in range(len(starts)):
            starts[bucket], total = total, total + starts[bucket]
        for key in keys:
            spare[starts[key >> shift & digit]] = key
            starts[key >> shift & digit] += 1
        keys, spare = spare, keys
    return keys


@Kernel
def _sort(
    b: int,
    points: Array,
    frame: Array,
    size: int,
    xyz: Array,
    ids: Array,
    codes: Array,
    boxes: Array,
) -> None:
    keys = _radix_sorted(_curve_keys(points[b], frame[b]))
    for i in range(len(keys)):
        codes[b, i] = keys[i] >> 32
    for i in range(ids.shape[1]):
        ids[b, i] = keys[min(i, len(keys) - 1)] & 0xFFFFFFFF
        for axis in range(3):
            xyz[b, axis, i] = points[b, ids[b, i], axis]
    for tile in range(ids.shape[1] // size):
        for axis in range(3):
            low = high = xyz[b, axis, tile * size]
            for i in range(tile * size, (tile + 1) * size):
                low, high = min(low, xyz[b, axis, i]), max(high, xyz[b, axis, i])
            boxes[b, axis, tile], boxes[b, 3 + axis, tile] = low, high


@helper
def load_xyz(rows: Array, first_row: int, column: int) -> Vector:
    return (
        load(rows, (first_row, column), NARROW),
        load(rows, (first_row + 1, column), NARROW),
        load(rows, (first_row + 2, column), NARROW),
    )


@helper
def xyz_at(rows: Array, first_row: int, column: int) -> tuple[float, float, float]:
    return rows[first_row, column], rows[first_row + 1, column], rows[first_row + 2, column]


@helper
def squared_distance(a: Vector, b: Vector) -> Vector:
    x, y, z = a[0] - b[0], a[1] - b[1], a[2] - b[2]
    return x * x + y * y + z * z


@helper
def squared_gap(low: Vector, high: Vector, other_low: Vector, other_high: Vector) -> Vector:
    """Between boxes. Rounding is monotonic, so this never exceeds a distance between contents."""
    x = maximum(maximum(low[0] - other_high[0], other_low[0] - high[0]), 0)
    y = maximum(maximum(low[1] - other_high[1], other_low[1] - high[1]), 0)
    z = maximum(maximum(low[2] - other_high[2], other_low[2] - high[2]), 0)
    return x * x + y * y + z * z
