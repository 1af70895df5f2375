"""Which places lie inside a closed surface of triangles."""

import torch
from torch import Tensor

_PAIRS_AT_ONCE = 2**19


def edge_balance(triangles: Tensor) -> tuple[int, bool]:
    """How many edges of (T, 3, 3) triangles border on a hole, and whether all face one way."""
    corners = triangles.flatten(0, 1)
    numbers = torch.zeros(len(corners), dtype=torch.long)
    for axis in corners.unbind(1):  # `unique` over whole rows is far slower
        ranks = axis.unique(return_inverse=True)[1]
        numbers = (numbers * len(corners) + ranks).unique(return_inverse=True)[1]
    starts, ends = numbers, numbers.view(-1, 3).roll(-1, 1).flatten()
    keys = starts.minimum(ends) * len(corners) + starts.maximum(ends)
    edges = keys.unique(return_inverse=True)[1]
    balance = torch.zeros_like(edges).index_add_(0, edges, (ends - starts).sign())
    return int((balance % 2).sum()), not balance.any()


def crossings(triangles: Tensor, places: Tensor) -> Tensor:
    """The (Q,) number of (T, 3, 3) triangles that a ray along z from each (Q, 3) place meets.

    Those that face back along the ray count as −1. For a closed surface, the count is odd inside.
    If all triangles face the same side, it is not zero inside, even where solids overlap.
    """
    x, order = places[:, 0].sort()
    places, counts = places[order], torch.zeros_like(order)
    low, high = triangles.amin(1).T.contiguous(), triangles.amax(1).T.contiguous()
    # A triangle is paired only with the run of places that lie within its range of x.
    first = torch.searchsorted(x, low[0])
    lengths = torch.searchsorted(x, high[0]) - first
    sizes = (lengths.cumsum(0) // _PAIRS_AT_ONCE).unique_consecutive(return_counts=True)[1]
    for some in torch.arange(len(triangles)).split(sizes.tolist()):
        runs = lengths[some]
        faces = some.repeat_interleave(runs)
        rows = torch.arange(len(faces)) + (first[some] + runs - runs.cumsum(0)).repeat_interleave(
            runs
        )
        y = places[rows, 1]
        is_near = (low[1][faces] <= y) & (y <= high[1][faces])
        faces, rows = faces[is_near], rows[is_near]
        counts.index_add_(0, order[rows], _crossing(triangles[faces] - places[rows, None]))
    return counts


def _crossing(corners: Tensor) -> Tensor:
    """(P,) −1, 0 or 1, for a ray along z from the origin and each of (P, 3, 3) triangles."""
    x, y, z = corners.unbind(2)
    areas = x.roll(-1, 1) * y.roll(-2, 1) - y.roll(-1, 1) * x.roll(-2, 1)  # opposite each corner
    facing = (areas > 0).all(1).long() - (areas < 0).all(1).long()
    return facing * ((areas * z).sum(1) * facing > 0)
