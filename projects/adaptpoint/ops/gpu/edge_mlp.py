"""max_j W · act(u_j − v_i) with the edges' moments, in Triton. Edges exist only on the chip.

A tile is `EDGES` edges: `SLOTS` slots of each of `EDGES // SLOTS` neighbourhoods, which make a
group. A neighbourhood with more slots than that spans several tiles of its group.
"""

from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..precision import without_autocast
from .launch import jit_for_any_size, launch, product_precision
from .pooling import load_neighbors

_EDGES, _COLUMNS, _DEPTH = 64, 64, 16  # a product's block: its rows, its columns, its summed axis
_SUMMED_EDGES = 32  # a tile of the weight's gradient, where edges are the summed axis
_PROGRAMS_WANTED = 512  # a few for each multiprocessor of a large GPU


@triton.jit
def _tile(index, group, part, total, n, m, k, EDGES: tl.constexpr, SLOTS: tl.constexpr):
    """For each edge: its center's and source's row in the batch, its slot, and whether it exists.

    The source is negative if the edge does not exist, or if its index is out of range.
    """
    edges = tl.arange(0, EDGES)
    center = group * (EDGES // SLOTS) + edges // SLOTS
    slot = part * SLOTS + edges % SLOTS
    exists = (center < total) & (slot < k)
    return center, load_neighbors(index, center, slot, exists, n, m, k), slot, exists


@triton.jit
def _load_rows(matrix, rows, exist, columns, width):
    """matrix[rows, columns], with zeros in rows that do not exist and in columns past `width`."""
    places = matrix + rows.to(tl.int64)[:, None] * width + columns[None, :]
    return tl.load(places, mask=exist[:, None] & (columns < width)[None, :], other=0)


@triton.jit
def _activations(sources, centers, source, center, channels, depth, slope):
    difference = _load_rows(sources, source, source >= 0, channels, depth)
    difference -= _load_rows(centers, center, source >= 0, channels, depth)
    return tl.where(difference < 0, difference * slope, difference)


@triton.jit
def _d_outputs(winners, d_maxima, center, slot, exists, outputs, width):
    """The maxima's gradient on a tile's edges, which is zero except at each maximum's winner."""
    has_won = _load_rows(winners, center, exists, outputs, width) == slot[:, None]
    return tl.where(has_won, _load_rows(d_maxima, center, exists, outputs, width), 0.0)


@jit_for_any_size
def _edge_forward(
    sources, centers, index, weight, maxima, winners, sums,
    total, n, m, k, depth, width, slope,
    MOMENTS: tl.constexpr, PRECISION: tl.constexpr,
    EDGES: tl.constexpr, SLOTS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """A program takes one group and one block of output channels."""
    CENTERS: tl.constexpr = EDGES // SLOTS
    group = tl.program_id(0) // tl.cdiv(width, COLUMNS)
    outputs = tl.program_id(0) % tl.cdiv(width, COLUMNS) * COLUMNS + tl.arange(0, COLUMNS)
    best = tl.full((CENTERS, COLUMNS), float("-inf"), tl.float32)
    winner = tl.zeros((CENTERS, COLUMNS), tl.int32)
    summed, squared = tl.zeros((COLUMNS,), tl.float32), tl.zeros((COLUMNS,), tl.float32)
    for part in range(tl.cdiv(k, SLOTS)):
        center, source, _, exists = _tile(index, group, part, total, n, m, k, EDGES, SLOTS)
        y = tl.zeros((EDGES, COLUMNS), tl.float32)
        for start in range(0, depth, DEPTH):
            channels = start + tl.arange(0, DEPTH)
            edges = _activations(sources, centers, source, center, channels, depth, slope)
            matrix = _load_rows(weight, outputs, outputs < width, channels, depth)
            y = tl.dot(edges, tl.trans(matrix), y, input_precision=PRECISION)
        if MOMENTS:
            summed += tl.sum(y, 0)
            squared += tl.sum(y * y, 0)
        # A NaN or an index out of range must show in the result, and not lose the comparison.
        y = tl.where((y != y) | (source < 0)[:, None], float("inf"), y)
        y = tl.reshape(tl.where(exists[:, None], y, float("-inf")), (CENTERS, SLOTS, COLUMNS))
        peak, slot = tl.max(y, 1, return_indices=True)
        winner = tl.where(peak > best, part * SLOTS + slot, winner)
        best = tl.maximum(peak, best)
    rows = group.to(tl.int64) * CENTERS + tl.arange(0, CENTERS)[:, None]
    inside = (rows < total) & (outputs < width)[None, :]
    tl.store(maxima + rows * width + outputs[None, :], best, mask=inside)
    tl.store(winners + rows * width + outputs[None, :], winner, mask=inside)
    if MOMENTS:
        edge_count = total.to(tl.float32) * k
        places = sums + group.to(tl.int64) * 2 * width + outputs
        tl.store(places, summed / edge_count, mask=outputs < width)
        tl.store(places + width, squared / edge_count, mask=outputs < width)


@jit_for_any_size
def _edge_input_gradients(
    sources, centers, index, weight, winners, d_maxima, gain, offset, d_sources, d_centers,
    total, n, m, k, depth, width, slope,
    MOMENTS: tl.constexpr, PRECISION: tl.constexpr,
    EDGES: tl.constexpr, SLOTS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """A program takes one tile and one block of input channels."""
    CENTERS: tl.constexpr = EDGES // SLOTS
    tile = tl.program_id(0) // tl.cdiv(depth, COLUMNS)
    channels = tl.program_id(0) % tl.cdiv(depth, COLUMNS) * COLUMNS + tl.arange(0, COLUMNS)
    group, part = tile // tl.cdiv(k, SLOTS), tile % tl.cdiv(k, SLOTS)
    center, source, slot, exists = _tile(index, group, part, total, n, m, k, EDGES, SLOTS)
    d_edges = tl.zeros((EDGES, COLUMNS), tl.float32)
    for start in range(0, width, DEPTH):
        outputs = start + tl.arange(0, DEPTH)
        d_y = _d_outputs(winners, d_maxima, center, slot, exists, outputs, width)
        matrix = _load_rows(weight, outputs, outputs < width, channels, depth)
        d_edges = tl.dot(d_y, matrix, d_edges, input_precision=PRECISION)
    if MOMENTS:
        edge_count = total.to(tl.float32) * k
        for start in range(0, depth, DEPTH):
            others = start + tl.arange(0, DEPTH)
            edges = _activations(sources, centers, source, center, others, depth, slope)
            matrix = _load_rows(gain, others, others < depth, channels, depth) * (2 / edge_count)
            d_edges = tl.dot(edges, matrix, d_edges, input_precision=PRECISION)
        d_edges += tl.load(offset + channels, mask=channels < depth, other=0)[None, :] / edge_count
    is_rising = _activations(sources, centers, source, center, channels, depth, 0.0) > 0
    inside = (source >= 0)[:, None] & (channels < depth)[None, :]
    d_edges = tl.where(inside, tl.where(is_rising, d_edges, d_edges * slope), 0.0)
    places = d_sources + source.to(tl.int64)[:, None] * depth + channels[None, :]
    tl.atomic_add(places, d_edges, mask=inside & (d_edges != 0), sem="relaxed")
    rows = group.to(tl.int64) * CENTERS + tl.arange(0, CENTERS)[:, None]
    tl.atomic_add(
        d_centers + rows * depth + channels[None, :],
        -tl.sum(tl.reshape(d_edges, (CENTERS, SLOTS, COLUMNS)), 1),
        mask=(rows < total) & (channels < depth)[None, :],
        sem="relaxed",
    )


@jit_for_any_size
def _edge_outer_products(
    sources, centers, index, winners, d_maxima, products, edge_sums,
    total, n, m, k, depth, width, slope, shares,
    GRAM: tl.constexpr, PRECISION: tl.constexpr,
    EDGES: tl.constexpr, SLOTS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Σ d_y aᵀ over a share of the edges a, or with `GRAM`, Σ a aᵀ and Σ a.

    A program takes one share and one square block of the (width, depth) result.
    """
    across, down = tl.cdiv(depth, COLUMNS), tl.cdiv(width, COLUMNS)
    share = tl.program_id(0) // (across * down)
    row_block = tl.program_id(0) // across % down
    rows = row_block * COLUMNS + tl.arange(0, COLUMNS)
    channels = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    parts = tl.cdiv(k, SLOTS)
    product, summed = tl.zeros((COLUMNS, COLUMNS), tl.float32), tl.zeros((COLUMNS,), tl.float32)
    for tile in range(share, tl.cdiv(total, EDGES // SLOTS) * parts, shares):
        center, source, slot, exists = _tile(
            index, tile // parts, tile % parts, total, n, m, k, EDGES, SLOTS
        )
        edges = _activations(sources, centers, source, center, channels, depth, slope)
        if GRAM:
            left = _activations(sources, centers, source, center, rows, depth, slope)
            summed += tl.sum(edges, 0)
        else:
            left = _d_outputs(winners, d_maxima, center, slot, exists, rows, width)
        product = tl.dot(tl.trans(left), edges, product, input_precision=PRECISION)
    places = products + (share.to(tl.int64) * width + rows[:, None]) * depth + channels[None, :]
    tl.store(places, product, mask=(rows < width)[:, None] & (channels < depth)[None, :])
    if GRAM:
        owned = tl.where(row_block == 0, depth, 0)  # the other blocks hold the same sums
        tl.store(edge_sums + share * depth + channels, summed, mask=channels < owned)


def slots_per_tile(k: int, edges: int = _EDGES) -> int:
    return min(max(triton.next_power_of_2(k), 16), edges)


@dataclass
class _Edges:
    """What every kernel is told of the edges."""

    sources: Tensor
    centers: Tensor
    index: Tensor
    slope: float
    precision: str

    def tiling(self, edges_per_tile: int) -> tuple[int, int]:
        """The number of groups, and of tiles."""
        batch, m, k = self.index.shape
        slots = slots_per_tile(k, edges_per_tile)
        groups = triton.cdiv(batch * m, edges_per_tile // slots)
        return groups, groups * triton.cdiv(k, slots)

    def launch(self, kernel: Any, programs: int, *tensors: Tensor | None, **options: Any) -> None:
        (batch, n, depth), (_, m, k) = self.sources.shape, self.index.shape
        launch(
            kernel, programs, self.sources, self.centers, self.index, *tensors,
            total=batch * m, n=n, m=m, k=k, depth=depth, slope=self.slope,
            PRECISION=self.precision, SLOTS=slots_per_tile(k, options["EDGES"]), COLUMNS=_COLUMNS,
            num_stages=1, **options,
        )  # fmt: skip

    def outer_products(
        self, winners: Tensor | None = None, d_maxima: Tensor | None = None
    ) -> list[Tensor]:
        """Sums over the edges a: [Σ d_y aᵀ], or given no gradient, [Σ a aᵀ, Σ a]."""
        depth, is_gram = self.sources.shape[2], d_maxima is None
        width = depth if d_maxima is None else d_maxima.shape[2]
        blocks = triton.cdiv(width, _COLUMNS) * triton.cdiv(depth, _COLUMNS)
        shares = min(triton.cdiv(_PROGRAMS_WANTED, blocks), self.tiling(_SUMMED_EDGES)[1])
        products = self.sources.new_empty(shares, width, depth)
        edge_sums = self.sources.new_empty(shares, depth) if is_gram else None
        self.launch(
            _edge_outer_products, shares * blocks, winners, d_maxima, products, edge_sums,
            width=width, shares=shares, GRAM=is_gram, EDGES=_SUMMED_EDGES,
        )  # fmt: skip
        return [partial.sum(0) for partial in (products, edge_sums) if partial is not None]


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
        edges = _Edges(sources, centers, index, float(slope), product_precision(sources.device))
        width, (groups, _) = len(weight), edges.tiling(_EDGES)
        maxima = sources.new_empty(*index.shape[:2], width)
        winners = torch.empty_like(maxima, dtype=torch.int32)
        sums = sources.new_empty(groups, 2, width) if moments else None
        edges.launch(
            _edge_forward, groups * triton.cdiv(width, _COLUMNS), weight, maxima, winners, sums,
            width=width, MOMENTS=moments, EDGES=_EDGES, DEPTH=_DEPTH,
        )  # fmt: skip
        ctx.save_for_backward(sources, centers, index, weight, winners)
        ctx.moments, ctx.slope, ctx.precision = moments, edges.slope, edges.precision
        mean, mean_square = sources.new_zeros(2, width) if sums is None else sums.sum(0)
        if not moments:  # or autograd would fill two gradients with zeros
            ctx.set_materialize_grads(False)
        return maxima, mean, mean_square

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_maxima: Tensor | None, d_mean: Tensor, d_square: Tensor) -> Any:
        """The maxima reach only their winners. The moments reach each of the E edges a by
        (2 gain · a + offset) / E, and the weight by the edges' Gram matrix, so no edge output is
        computed again."""
        sources, centers, index, weight, winners = ctx.saved_tensors
        edges = _Edges(sources, centers, index, ctx.slope, ctx.precision)
        if d_maxima is None:
            d_maxima = torch.zeros_like(winners, dtype=sources.dtype)
        d_maxima = d_maxima.contiguous()
        gain = offset = d_weight = None
        with without_autocast(sources):
            if ctx.moments:
                scaled = weight * d_square[:, None]
                gain, offset = weight.T @ scaled, d_mean @ weight
            if ctx.needs_input_grad[3]:
                (d_weight,) = edges.outer_products(winners, d_maxima)
            if d_weight is not None and ctx.moments:
                gram, edge_sum = edges.outer_products()
                d_weight.addmm_(scaled, gram, alpha=2 / index.numel())
                d_weight.addr_(d_mean, edge_sum, alpha=1 / index.numel())
        d_ends = sources.new_zeros(sources.numel() + centers.numel())  # one launch clears both
        d_sources = d_ends[: sources.numel()].view_as(sources)
        d_centers = d_ends[sources.numel() :].view_as(centers)
        _, tiles = edges.tiling(_EDGES)
        edges.launch(
            _edge_input_gradients, tiles * triton.cdiv(sources.shape[2], _COLUMNS),
            weight, winners, d_maxima, gain, offset, d_sources, d_centers,
            width=len(weight), MOMENTS=ctx.moments, EDGES=_EDGES, DEPTH=_DEPTH,
        )  # fmt: skip
        return d_sources, d_centers, None, d_weight, None, None


def edge_mlp_max(
    sources: Tensor, centers: Tensor, index: Tensor, weight: Tensor, moments: bool, slope: float
) -> tuple[Tensor, Tensor, Tensor]:
    return _EdgeMLPMax.apply(sources, centers, index, weight.contiguous(), moments, slope)
