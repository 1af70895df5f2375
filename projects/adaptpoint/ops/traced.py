"""The ops whose plain form does not suit an ONNX graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from . import plain

DOMAIN, OPSET = "adaptpoint", 17

# Traced, sampling's loop would unroll into thousands of nodes. An export inlines this function.
FARTHEST_POINT_SAMPLE = f"""
<domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>
FarthestPointSample (points, count) => (picks) {{
    zero = Constant <value = int64[1] {{0}}> ()
    taken = Constant <value = float[1] {{-1}}> ()
    always = Constant <value = bool {{1}}> ()
    cloud = Squeeze (points, zero)
    rows = Transpose (cloud)
    size = Shape <end = 1> (cloud)
    far = ConstantOfShape <value = float[1] {{3e38}}> (size)
    last_pick, last_distances, column = Loop (count, always, zero, far) <body = step (
        int64 number, bool going, int64[1] pick, float[N] distances
    ) => (bool still_going, int64[1] next_pick, float[N] remaining, int64[1] picked) {{
        still_going = Identity (going)
        picked = Identity (pick)
        position = Gather <axis = 1> (rows, pick)
        offsets = Sub (rows, position)
        squares = Mul (offsets, offsets)
        x, y, z = Split (squares)
        xy = Add (x, y)
        xyz = Add (xy, z)
        to_pick = Squeeze (xyz, zero)
        lowered = Min (distances, to_pick)
        remaining = ScatterElements (lowered, pick, taken)
        next_pick = ArgMax (remaining)
    }}>
    first = Constant <value = int64 {{0}}> ()
    stride = Constant <value = int64 {{1}}> ()
    slots = Range (first, count, stride)
    repeating = Mod (slots, size)
    repeated = Gather (column, repeating)
    picks = Transpose (repeated)
}}
"""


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
        picks = graph.op(
            f"{DOMAIN}::FarthestPointSample",
            points,
            graph.op("Constant", value_t=torch.tensor(count)),
        )
        return picks.setType(points.type().with_dtype(torch.int64).with_sizes([1, count]))


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """For one cloud, of any size: past N picks the order repeats."""
    return _FarthestPointSample.apply(points, int(count))


# ONNX has no stable sort, but its TopK prefers the lower index.
def knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    return plain.squared_distances(points, queries).topk(int(k), largest=False)


feature_knn = plain.knn_by_product  # in float32, which runtimes multiply fastest


def argsort(keys: Tensor) -> Tensor:
    return keys.float().topk(int(keys.shape[-1]), largest=False).indices
