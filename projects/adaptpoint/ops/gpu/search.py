"""Sampling and searching in Triton. Clouds stream through in blocks, so no size is special."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import Kernel, launch

_IN_REGISTERS = 8192  # points of one cloud
_QUERIES, _POINTS = 16, 128  # a search's block


@triton.jit
def _load_xyz(cloud: tl.tensor, index: tl.tensor, valid: tl.tensor) -> tuple[tl.tensor, ...]:
    x = tl.load(cloud + 3 * index, mask=valid, other=0.0)
    y = tl.load(cloud + 3 * index + 1, mask=valid, other=0.0)
    return x, y, tl.load(cloud + 3 * index + 2, mask=valid, other=0.0)


@triton.jit
def _squared_norm(x: tl.tensor, y: tl.tensor, z: tl.tensor) -> tl.tensor:
    return x * x + y * y + z * z


@triton.jit
def _approach(distances: tl.tensor, new: tl.tensor, is_pick: tl.tensor) -> tl.tensor:
    """−1 marks a picked point, so that not even a duplicate is picked twice."""
    return tl.where(is_pick, -1.0, tl.where(new < distances, new, distances))


@triton.jit(do_not_specialize=["n", "count"])  # Triton 3.6 fails on a loop that it sees is dead
def _sample(
    points: tl.tensor,
    spilled: tl.tensor,
    picks: tl.tensor,
    n: tl.tensor,
    count: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """A program per cloud. The first BLOCK points stay in registers, and the rest in memory."""
    b = tl.program_id(0).to(tl.int64)
    cloud, spilled, picks = points + b * n * 3, spilled + b * n, picks + b * count
    places = tl.arange(0, BLOCK)
    x, y, z = _load_xyz(cloud, places, places < n)
    distances = tl.where(places < n, float("inf"), -1.0)
    pick, step = tl.zeros((), tl.int32), tl.zeros((), tl.int32)
    while step < count:
        tl.store(picks + step, pick)
        px, py, pz = _load_xyz(cloud, pick, pick < n)
        distances = _approach(distances, _squared_norm(x - px, y - py, z - pz), places == pick)
        farthest, best = tl.max(distances, 0, return_indices=True)
        start = tl.full((), BLOCK, tl.int32)
        while start < n:
            index = start + places
            bx, by, bz = _load_xyz(cloud, index, index < n)
            block = tl.load(spilled + index, mask=index < n, other=-1.0)
            block = _approach(block, _squared_norm(bx - px, by - py, bz - pz), index == pick)
            tl.store(spilled + index, block, mask=index < n)
            distance, place = tl.max(block, 0, return_indices=True)
            best = tl.where(distance > farthest, start + place, best)
            farthest = tl.maximum(distance, farthest)
            start += BLOCK
        tl.debug_barrier()
        pick = best
        step += 1


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    batch, n, _ = points.shape
    block = min(max(triton.next_power_of_2(n), 32), _IN_REGISTERS)
    spilled = points.new_full((batch, n), torch.inf)
    picks = points.new_empty(batch, count, dtype=torch.int64)
    launch(
        _sample,
        batch,
        points,
        spilled,
        picks,
        n,
        count,
        BLOCK=block,
        num_warps=min(max(block // 256, 1), 16),
    )
    return picks


@triton.jit
def _queries_of_program(
    points: tl.tensor, queries: tl.tensor, n: tl.tensor, m: tl.tensor, QUERIES: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """This program's cloud, its queries' rows in the batch, which of them exist, and their xyz."""
    programs_per_cloud = tl.cdiv(m, QUERIES)
    b = (tl.program_id(0) // programs_per_cloud).to(tl.int64)
    local = tl.program_id(0) % programs_per_cloud * QUERIES + tl.arange(0, QUERIES)
    x, y, z = _load_xyz(queries, b * m + local, local < m)
    return points + b * n * 3, b * m + local, local < m, x, y, z


@triton.jit
def _distances(
    cloud: tl.tensor, index: tl.tensor, n: tl.tensor, x: tl.tensor, y: tl.tensor, z: tl.tensor
) -> tl.tensor:
    px, py, pz = _load_xyz(cloud, index, index < n)
    squared = _squared_norm(
        x[:, None] - px[None, :], y[:, None] - py[None, :], z[:, None] - pz[None, :]
    )
    return tl.where(index[None, :] < n, squared, float("inf"))


@triton.jit
def _fill_balls(
    points: tl.tensor,
    centers: tl.tensor,
    balls: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    k: tl.tensor,
    limit: tl.tensor,
    SLOTS: tl.constexpr,
    QUERIES: tl.constexpr,
    POINTS: tl.constexpr,
) -> None:
    cloud, rows, exists, x, y, z = _queries_of_program(points, centers, n, m, QUERIES)
    balls += rows[:, None] * k
    found = tl.where(exists, 0, k)
    padding, nearest = tl.zeros((QUERIES,), tl.int32), tl.full((QUERIES,), float("inf"), tl.float32)
    start = tl.zeros((), tl.int32)
    while (start < n) & (tl.min(found, 0) < k):
        index = start + tl.arange(0, POINTS)
        distances = _distances(cloud, index, n, x, y, z)
        inside = distances < limit
        slots = found[:, None] + tl.cumsum(inside.to(tl.int32), 1) - 1
        tl.store(balls + slots, index[None, :], mask=inside & (slots < k))
        found += tl.sum(inside.to(tl.int32), 1)
        # With every point inside counted as equally near, the nearest is the ball's padding.
        distance, place = tl.min(tl.where(inside, -1.0, distances), 1, return_indices=True)
        padding = tl.where((distance < nearest) & (start + place < n), start + place, padding)
        nearest = tl.minimum(distance, nearest)
        start += POINTS
    spare = tl.arange(0, SLOTS)[None, :]
    tl.store(balls + spare, padding[:, None], mask=(spare >= found[:, None]) & (spare < k))


@triton.jit
def _keep_nearest(
    points: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    n: tl.tensor,
    m: tl.tensor,
    k: tl.tensor,
    SLOTS: tl.constexpr,
    QUERIES: tl.constexpr,
    POINTS: tl.constexpr,
) -> None:
    """A key is a distance's bits above an index, so keys are distinct and order as kNN does."""
    cloud, rows, exists, x, y, z = _queries_of_program(points, queries, n, m, QUERIES)
    never: tl.constexpr = 0x7FFFFFFFFFFFFFFF
    slots = tl.arange(0, SLOTS)[None, :]
    best = tl.where(slots < k, never - slots.to(tl.int64), -1) + tl.zeros(
        (QUERIES, SLOTS), tl.int64
    )
    start = tl.zeros((), tl.int32)
    while start < n:
        index = start + tl.arange(0, POINTS)
        bits = _distances(cloud, index, n, x, y, z).to(tl.int32, bitcast=True) & 0x7FFFFFFF
        offered = tl.where(index[None, :] < n, bits.to(tl.int64) << 32 | index[None, :], never)
        nearest, worst = tl.min(offered, 1)[:, None], tl.max(best, 1)[:, None]
        while tl.max((nearest < worst).to(tl.int32)) > 0:
            best = tl.where((best == worst) & (nearest < worst), nearest, best)
            offered = tl.where(offered == nearest, never, offered)
            nearest, worst = tl.min(offered, 1)[:, None], tl.max(best, 1)[:, None]
        start += POINTS
    tl.store(keys + rows[:, None] * k + slots, best, mask=exists[:, None] & (slots < k))


def _search(kernel: Kernel, points: Tensor, queries: Tensor, k: int, *extra: float) -> Tensor:
    (batch, n, _), m = points.shape, queries.shape[1]
    found = points.new_empty(batch, m, k, dtype=torch.int64)
    blocks = {"SLOTS": max(triton.next_power_of_2(k), 2), "QUERIES": _QUERIES, "POINTS": _POINTS}
    launch(
        kernel, batch * triton.cdiv(m, _QUERIES), points, queries, found, n, m, k, *extra, **blocks
    )
    return found


def ball_query(points: Tensor, centers: Tensor, radius: float, k: int) -> Tensor:
    return _search(_fill_balls, points, centers, k, radius * radius)


def knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    keys = _search(_keep_nearest, points, queries, k).sort().values
    return (keys >> 32).int().view(torch.float32), keys & 0xFFFFFFFF
