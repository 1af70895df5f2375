"""Every op in plain torch: the back end of any device without kernels, and the tests' oracle."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from .precision import full_precision, without_autocast

_PAIRS_AT_ONCE = 2**24  # bounds the distance matrix, so that large clouds fit in memory
LEAST_RECEIVED = 1e-9  # added to the divisor of `offset_attention`, as in PCT

linear = F.linear
matmul = torch.matmul
attention = F.scaled_dot_product_attention


def offset_attention(queries: Tensor, values: Tensor) -> Tensor:
    # The scores are symmetric, so a softmax down the columns saves transposing the shares.
    shares = full_precision(queries @ queries.mT).softmax(1)
    return shares @ values / (LEAST_RECEIVED + shares.sum(2, keepdim=True))


def gather(values: Tensor, index: Tensor) -> Tensor:
    """Copies whole rows of the flattened batch, so an index out of range goes unnoticed."""
    starts = torch.arange(len(values), device=index.device) * values.shape[1]
    rows = index.flatten(1) + starts[:, None]
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, index.shape)


def squared_distances(points: Tensor, queries: Tensor) -> Tensor:
    """(B, M, N), from direct differences, summed in the order that the kernels use."""
    x, y, z = (queries[:, :, None, axis] - points[:, None, :, axis] for axis in range(3))
    return x * x + y * y + z * z


def _query_blocks(points: Tensor, queries: Tensor) -> Iterator[Tensor]:
    size = max(1, _PAIRS_AT_ONCE // (len(points) * int(points.shape[1])))
    return (queries[:, start : start + size] for start in range(0, queries.shape[1], size))


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    picks = [torch.zeros(len(points), 1, dtype=torch.long, device=points.device)]
    distances = torch.full_like(points[..., 0], torch.inf)
    for _ in range(count - 1):
        to_last = squared_distances(points, gather(points, picks[-1]))[:, 0]
        distances = distances.minimum(to_last).scatter(1, picks[-1], -1)
        picks.append(distances.argmax(1, keepdim=True))
    return torch.cat(picks, 1)


def ball_query(points: Tensor, centers: Tensor, radius: float, k: int) -> Tensor:
    count, found = points.shape[1], []
    for block in _query_blocks(points, centers):
        distances = squared_distances(points, block)
        inside = torch.arange(count, device=points.device).where(distances < radius * radius, count)
        index = inside.topk(min(k, count), largest=False).values
        index = F.pad(index, (0, max(k - count, 0)), value=count)  # `count` marks a vacant slot
        padding = index[..., :1].where(index[..., :1] < count, distances.argmin(2, keepdim=True))
        found.append(index.where(index < count, padding))
    return torch.cat(found, 1)


def knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    distances, index = [], []
    for block in _query_blocks(points, queries):
        ranked = squared_distances(points, block).sort(stable=True)
        distances.append(ranked.values[..., :k].clone())
        index.append(ranked.indices[..., :k].clone())
    return torch.cat(distances, 1), torch.cat(index, 1)


def knn_by_product(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """From ‖a‖² − 2a·b + ‖b‖², whose error grows with the norms, and so around the mean."""
    mean = points.mean(1, keepdim=True)
    points, queries = points - mean, queries - mean
    norms, distances, index = points.square().sum(2)[:, None], [], []
    for block in _query_blocks(points, queries):
        ranked = norms.baddbmm(block, points.mT, alpha=-2).topk(k, largest=False)
        distances.append((ranked.values + block.square().sum(2, keepdim=True)).clamp_min(0))
        index.append(ranked.indices)
    return torch.cat(distances, 1), torch.cat(index, 1)


def feature_knn(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """In float64 the product is as good as direct differences, and TF32 does not touch it."""
    precise = points.dtype if points.device.type == "mps" else torch.float64  # MPS has none
    distances, index = knn_by_product(points.to(precise), queries.to(precise), k)
    return distances.to(points.dtype), index


def neighbor_max(features: Tensor, index: Tensor) -> Tensor:
    return gather(features, index).max(2).values


def neighbor_sum(features: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    return (gather(features, index) * weights[..., None]).sum(2)


def edge_moments(
    sources: Tensor,
    centers: Tensor,
    index: Tensor,
    neighbor_sum: Callable[..., Tensor] = neighbor_sum,
) -> tuple[Tensor, Tensor]:
    """Both follow from sums over points, and one over neighbours, for which a kernel may serve."""
    ones = torch.ones_like(index, dtype=sources.dtype)
    uses = torch.zeros_like(sources[..., 0]).scatter_add_(1, index.flatten(1), ones.flatten(1))
    share = uses[..., None] / index.numel()
    source_mean, center_mean = (share * sources).sum((0, 1)), centers.mean((0, 1))
    sources, centers = sources - source_mean, centers - center_mean
    nearby = neighbor_sum(sources, index, ones * (2 / index.shape[2]))
    variance = (share * sources * sources).sum((0, 1)) + (centers * (centers - nearby)).mean((0, 1))
    return source_mean - center_mean, variance.clamp_min(0)


def edge_mlp_max(
    sources: Tensor, centers: Tensor, index: Tensor, weight: Tensor, moments: bool, slope: float
) -> tuple[Tensor, Tensor, Tensor]:
    edges = F.linear(F.leaky_relu_(gather(sources, index) - centers[:, :, None], slope), weight)
    maxima = edges.max(2).values.to(sources.dtype)
    if not moments:
        return maxima, weight.new_zeros(len(weight)), weight.new_zeros(len(weight))
    rows = edges.flatten(0, 2).to(sources.dtype)
    return maxima, rows.mean(0), rows.square().mean(0)


def norm_affine(
    mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    scale = weight * (variance + eps).rsqrt()
    return scale, bias - mean * scale


def power_iteration(matrix: Tensor, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Updates both vectors in place. Returns copies of them, and the singular value."""
    with without_autocast(matrix):
        new_left = F.normalize(matrix @ right, dim=0)
        returned = new_left @ matrix
    value = torch.linalg.vector_norm(returned)
    new_right = returned / value.clamp_min(1e-12)
    left.copy_(new_left)
    right.copy_(new_right)
    return new_left, new_right, value


def argsort(keys: Tensor) -> Tensor:
    return keys.sort(stable=True).indices
