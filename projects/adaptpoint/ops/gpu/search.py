"""Sampling and searching in Triton. Clouds stream through in blocks, so no size is special."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import Kernel, jit_for_any_size, launch

_IN_REGISTERS = 4096  # points of one cloud
_QUERIES, _POINTS = 8, 128  # a search's block


@triton.jit
def _load_xyz(cloud, index, valid):
    x = tl.load(cloud + 3 * index, mask=valid, other=0.0)
    y = tl.load(cloud + 3 * index + 1, mask=valid, other=0.0)
    return x, y, tl.load(cloud + 3 * index + 2, mask=valid, other=0.0)


@triton.jit
def _squared_norm(x, y, z):
    return x * x + y * y + z * z


@triton.jit
def _approach(distances, new, is_pick):
    """−1 marks a picked point, so that not even a duplicate is picked twice."""
    return tl.where(is_pick, -1.0, tl.where(new < distances, new, distances))


@jit_for_any_size
def _sample(points, overflow, picks, n, count, BLOCK: tl.constexpr):
    """A program per cloud. The first BLOCK points stay in registers, and the rest in memory."""
    b = tl.program_id(0).to(tl.int64)
    cloud, overflow, picks = points + b * n * 3, overflow + b * n, picks + b * count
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
            block = tl.load(overflow + index, mask=index < n, other=-1.0)
            block = _approach(block, _squared_norm(bx - px, by - py, bz - pz), index == pick)
            tl.store(overflow + index, block, mask=index < n)
            distance, place = tl.max(block, 0, return_indices=True)
            best = tl.where(distance > farthest, start + place, best)
            farthest = tl.maximum(distance, farthest)
            start += BLOCK
        tl.debug_barrier()
        pick = best
        step += 1


def sampling_block(n: int) -> int:
    return min(max(triton.next_power_of_2(n), 256), _IN_REGISTERS)


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    batch, n, _ = points.shape
    block = sampling_block(n)
    overflow = points.new_full((batch, n), torch.inf) if n > block else points.new_empty(0)
    picks = points.new_empty(batch, count, dtype=torch.int64)
    launch(_sample, batch, points, overflow, picks, n, count, BLOCK=block, num_warps=block // 256)
    return picks


@triton.jit
def _queries_of_program(m, QUERIES: tl.constexpr):
    """This program's cloud, its queries' rows in the batch, and which of them exist."""
    programs_per_cloud = tl.cdiv(m, QUERIES)
    b = (tl.program_id(0) // programs_per_cloud).to(tl.int64)
    local = tl.program_id(0) % programs_per_cloud * QUERIES + tl.arange(0, QUERIES)
    return b, b * m + local, local < m


@triton.jit
def _distances(cloud, index, n, x, y, z):
    px, py, pz = _load_xyz(cloud, index, index < n)
    squared = _squared_norm(
        x[:, None] - px[None, :], y[:, None] - py[None, :], z[:, None] - pz[None, :]
    )
    return tl.where(index[None, :] < n, squared, float("inf"))


@jit_for_any_size
def _fill_balls(
    points, centers, balls, n, m, k, limit,
    SLOTS: tl.constexpr, QUERIES: tl.constexpr, POINTS: tl.constexpr,
):  # fmt: skip
    b, rows, exists = _queries_of_program(m, QUERIES)
    cloud = points + b * n * 3
    x, y, z = _load_xyz(centers, rows, exists)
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
def _feature_distances(columns, index, n, queries, exists, width):
    """From the queries that start at `queries` to some points of a (width, n) cloud."""
    squared = tl.zeros((queries.shape[0], index.shape[0]), tl.float32)
    for channel in range(width):
        of_queries = tl.load(queries + channel, mask=exists, other=0.0)
        of_points = tl.load(columns + channel * n + index, mask=index < n, other=0.0)
        difference = of_queries[:, None] - of_points[None, :]
        squared = tl.fma(difference, difference, squared)
    return squared


@jit_for_any_size
def _keep_nearest(
    points, queries, distances, neighbors, n, m, k, width,
    XYZ: tl.constexpr, SLOTS: tl.constexpr, QUERIES: tl.constexpr, POINTS: tl.constexpr,
):  # fmt: skip
    """`points` is (B, n, 3) with `XYZ`, and otherwise (B, width, n).

    A key is a distance's bits above an index, so keys are distinct and order as kNN does.
    """
    b, rows, exists = _queries_of_program(m, QUERIES)
    cloud = points + b * n * width
    if XYZ:
        x, y, z = _load_xyz(queries, rows, exists)
    NEVER: tl.constexpr = 0x7FFFFFFFFFFFFFFF
    slots = tl.arange(0, SLOTS)[None, :] + tl.zeros((QUERIES, SLOTS), tl.int64)
    kept = tl.where(slots < k, NEVER - slots, -1)  # a spare slot is never the worst
    for start in range(0, n, POINTS):
        index = start + tl.arange(0, POINTS)
        if XYZ:
            squared = _distances(cloud, index, n, x, y, z)
        else:
            squared = _feature_distances(cloud, index, n, queries + rows * width, exists, width)
        bits = squared.to(tl.int32, bitcast=True) & 0x7FFFFFFF
        offered = tl.where(index[None, :] < n, bits.to(tl.int64) << 32 | index[None, :], NEVER)
        nearest, worst = tl.min(offered, 1)[:, None], tl.max(kept, 1)[:, None]
        while tl.max((nearest < worst).to(tl.int32)) > 0:
            kept = tl.where((kept == worst) & (nearest < worst), nearest, kept)
            offered = tl.where(offered == nearest, NEVER, offered)
            nearest, worst = tl.min(offered, 1)[:, None], tl.max(kept, 1)[:, None]
    kept = tl.where(slots < k, kept, NEVER)
    ranked = kept
    for rank in range(k):
        next_key = tl.min(kept, 1)[:, None]
        ranked = tl.where(slots == rank, next_key, ranked)
        kept = tl.where(kept == next_key, NEVER, kept)
    places, inside = rows[:, None] * k + slots, exists[:, None] & (slots < k)
    tl.store(distances + places, (ranked >> 32).to(tl.int32).to(tl.float32, bitcast=True), inside)
    tl.store(neighbors + places, ranked & 0x7FFFFFFF, inside)


def search_slots(k: int) -> int:
    return max(triton.next_power_of_2(k), 4)


def _search(
    kernel: Kernel, points: Tensor, queries: Tensor, *results: Tensor, **options: float
) -> None:
    batch, m, k = results[0].shape
    programs = batch * triton.cdiv(m, _QUERIES)
    blocks = {"SLOTS": search_slots(k), "QUERIES": _QUERIES, "POINTS": _POINTS}
    launch(kernel, programs, points, queries, *results, m=m, k=k, **blocks, **options)


def ball_query(points: Tensor, centers: Tensor, radius: float, k: int) -> Tensor:
    balls = centers.new_empty(*centers.shape[:2], k, dtype=torch.int64)
    _search(_fill_balls, points, centers, balls, n=points.shape[1], limit=radius * radius)
    return balls


def knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    _, n, width = points.shape
    distances = queries.new_empty(*queries.shape[:2], k)
    index = torch.empty_like(distances, dtype=torch.int64)
    if width != 3:  # so that neighbouring threads read neighbouring values
        points = points.mT.contiguous()
    _search(_keep_nearest, points, queries, distances, index, n=n, width=width, XYZ=width == 3)
    return distances, index
