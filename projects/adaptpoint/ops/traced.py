"""The ops whose plain form does not suit an ONNX graph.

Traced, a loop would unroll into thousands of nodes. So two searches are written in ONNX's own text,
as `FUNCTIONS` that an export inlines. Both are for one cloud of any size.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from . import plain

DOMAIN, OPSET = "adaptpoint", 17
_PICKS_PER_TURN = 8  # a turn of a runtime's loop costs about as much as a pick
_QUERIES_PER_TURN = 16  # so that their distances stay in cache
_PAIRS_IN_CACHE = 2**17


def _next_pick(n: int) -> str:
    """From pick n and the distances before it. A product sums three rows faster than a sum does."""
    return f"""
        position{n} = Gather <axis = 1> (rows, pick{n})
        offsets{n} = Sub (rows, position{n})
        squares{n} = Mul (offsets{n}, offsets{n})
        to_pick{n} = MatMul (ones, squares{n})
        distances{n + 1} = Min (distances{n}, to_pick{n})
        pick{n + 1} = ArgMax (distances{n + 1})
    """


# Once only copies of picked points are left, the loop picks 0 again and again. So afterwards each
# row is ranked by when it was picked, and those that never were come last, in their order.
_FARTHEST_POINT_SAMPLE = f"""
<domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>
FarthestPointSample (points, count) => (picks) {{
    zero = Constant <value = int64[1] {{0}}> ()
    first = Constant <value = int64 {{0}}> ()
    one = Constant <value = int64 {{1}}> ()
    flat = Constant <value = int64[1] {{-1}}> ()
    per_turn = Constant <value = int64 {{{_PICKS_PER_TURN}}}> ()
    ones = Constant <value = float[3] {{1, 1, 1}}> ()
    always = Constant <value = bool {{1}}> ()
    cloud = Squeeze (points, zero)
    rows = Transpose (cloud)
    shape = Shape <end = 1> (cloud)
    size = Squeeze (shape, zero)
    far = ConstantOfShape <value = float[1] {{3e38}}> (shape)
    wanted = Min (count, size)
    whole_turns = Div (wanted, per_turn)
    turns = Add (whole_turns, one)
    last_pick, last_distances, table = Loop (turns, always, zero, far) <body = turn (
        int64 number, bool going, int64[1] pick0, float[?] distances0
    ) => (
        bool still_going, int64[1] pick{_PICKS_PER_TURN}, float[?] distances{_PICKS_PER_TURN},
        int64[{_PICKS_PER_TURN}] picked
    ) {{
        still_going = Identity (going)
        {"".join(map(_next_pick, range(_PICKS_PER_TURN)))}
        picked = Concat <axis = 0> ({", ".join(f"pick{n}" for n in range(_PICKS_PER_TURN))})
    }}>
    in_order = Reshape (table, flat)
    made = Mul (turns, per_turn)
    times = Range (first, made, one)
    is_later = Sign (in_order)
    first_times = Mul (times, is_later)
    end = Add (made, size)
    never = Range (made, end, one)
    ranks = ScatterElements (never, in_order, first_times)
    kept = Unsqueeze (wanted, zero)
    earliest, distinct = TopK <largest = 0> (ranks, kept)
    slots = Range (first, count, one)
    repeating = Mod (slots, size)
    repeated = Gather (distinct, repeating)
    picks = Unsqueeze (repeated, zero)
}}
"""

# ONNX has no stable sort, but its TopK prefers the lower index.
_NEAREST = f"""
<domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>
Nearest (points, queries, k) => (distances, index) {{
    zero = Constant <value = int64[1] {{0}}> ()
    second = Constant <value = int64[1] {{1}}> ()
    leading = Constant <value = int64[2] {{1, -1}}> ()
    unpadded = Constant <value = int64[4] {{0, 0, 0, 0}}> ()
    per_turn = Constant <value = int64[1] {{{_QUERIES_PER_TURN}}}> ()
    in_blocks = Constant <value = int64[3] {{-1, {_QUERIES_PER_TURN}, 3}}> ()
    cloud = Squeeze (points, zero)
    rows = Transpose (cloud)
    xs, ys, zs = Split (rows)
    count = Shape <start = 1, end = 2> (queries)
    over = Mod (count, per_turn)
    spare = Sub (per_turn, over)
    pads = Concat <axis = 0> (unpadded, spare, zero)
    padded = Pad (queries, pads)
    blocks = Reshape (padded, in_blocks)
    block_distances, block_index = Scan (blocks) <num_scan_inputs = 1, body = turn (
        float[{_QUERIES_PER_TURN}, 3] block
    ) => (float[{_QUERIES_PER_TURN}, ?] least, int64[{_QUERIES_PER_TURN}, ?] found) {{
        x, y, z = Split <axis = 1> (block)
        dx = Sub (x, xs)
        xx = Mul (dx, dx)
        dy = Sub (y, ys)
        yy = Mul (dy, dy)
        in_plane = Add (xx, yy)
        dz = Sub (z, zs)
        zz = Mul (dz, dz)
        squared = Add (in_plane, zz)
        least, found = TopK <largest = 0> (squared, k)
    }}>
    as_cloud = Concat <axis = 0> (leading, k)
    all_distances = Reshape (block_distances, as_cloud)
    all_index = Reshape (block_index, as_cloud)
    distances = Slice (all_distances, zero, count, second)
    index = Slice (all_index, zero, count, second)
}}
"""
FUNCTIONS = (_FARTHEST_POINT_SAMPLE, _NEAREST)


@contextmanager
def _untraced() -> Iterator[None]:
    """The tracer records a function's insides too, though its `symbolic` then replaces them."""
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


class _FarthestPointSample(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, count: int) -> Tensor:
        with _untraced():
            picks = plain.farthest_point_sample(points, min(count, points.shape[1]))
            return picks[:, torch.arange(count) % points.shape[1]]

    @staticmethod
    def symbolic(graph: Any, points: Any, count: int) -> Any:
        wanted = graph.op("Constant", value_t=torch.tensor(count))
        picks = graph.op(f"{DOMAIN}::FarthestPointSample", points, wanted)
        return picks.setType(points.type().with_dtype(torch.int64).with_sizes([1, count]))


class _Nearest(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
        with _untraced():
            return _all_pairs_knn(points, queries, k)

    @staticmethod
    def symbolic(graph: Any, points: Any, queries: Any, k: int) -> Any:
        wanted = graph.op("Constant", value_t=torch.tensor([k]))
        distances, index = graph.op(f"{DOMAIN}::Nearest", points, queries, wanted, outputs=2)
        _, count, _ = queries.type().varyingSizes() or (1, None, 3)
        kind = queries.type().with_sizes([1, count, k])
        return distances.setType(kind), index.setType(kind.with_dtype(torch.int64))


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """For clouds of any size: past N picks the order repeats."""
    if len(points) == 1:
        return _FarthestPointSample.apply(points, int(count))
    return torch.cat([farthest_point_sample(cloud, count) for cloud in points.split(1)])


def knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    if len(points) == 1 and int(points.shape[1]) * int(queries.shape[1]) > _PAIRS_IN_CACHE:
        return _Nearest.apply(points, queries, int(k))
    return _all_pairs_knn(points, queries, int(k))


def _all_pairs_knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    distances, index = plain.squared_distances(points, queries).topk(k, largest=False)
    return distances, index


feature_knn = plain.knn_by_product  # in float32, which runtimes multiply fastest


def argsort(keys: Tensor) -> Tensor:
    return keys.float().topk(int(keys.shape[-1]), largest=False).indices
