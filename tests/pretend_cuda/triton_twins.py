"""Runs each Triton launch by a twin with the same arguments, as the interpreter is far too slow.

The Python around the launches is the real one. The kernels themselves are tested in tests/ops.
"""

import inspect
from functools import partial

import torch
from torch.nn import functional as F

from adaptpoint.ops import backends, cpu, plain
from adaptpoint.ops.gpu import edge_mlp, moments, norms, pooling, search

from .aten import current_device, on_host, tensors_in
from .events import Op, report


def _finite(points):
    """A GPU's searches are handed NaN unchecked, which the CPU's cannot take."""
    return points.nan_to_num(0, 0, 0)


def _fill(outputs, results):
    for output, result in zip(outputs, results, strict=True):
        output.copy_(result)


def _sample(points, picks, count, **_):
    picks.copy_(cpu.farthest_point_sample(_finite(points), count))


def _fill_balls(points, centers, balls, k, limit, **_):
    balls.copy_(cpu.ball_query(_finite(points), _finite(centers), limit**0.5, k))


def _keep_nearest(points, queries, distances, neighbors, k, XYZ, **_):
    if XYZ:
        found = cpu.knn(_finite(points), _finite(queries), k)
    else:
        found = cpu.feature_knn(_finite(points.mT).contiguous(), _finite(queries), k)
    _fill((distances, neighbors), found)


def _max_forward(features, index, maxima, winners, **_):
    _fill((maxima, winners), cpu.pooling.max_forward(features, index))


def _max_backward(d_features, winners, d_maxima, **_):
    cpu.pooling.max_backward(d_maxima, winners, d_features)


def _weighted_sum(features, index, weights, sums, TRANSPOSED, **_):
    if TRANSPOSED:
        cpu.pooling.sum_backward(sums, index, weights, features)
    else:
        sums.copy_(cpu.pooling.sum_forward(features, index, weights))


def _activations(sources, centers, index, slope):
    return F.leaky_relu_(plain.gather(sources, index) - centers[:, :, None], slope)


def _d_outputs(index, winners, d_maxima):
    d_outputs = d_maxima.new_zeros(*index.shape, d_maxima.shape[2])
    return d_outputs.scatter_(2, winners[:, :, None].long(), d_maxima[:, :, None])


def _send_to_ends(d_edges, index, d_sources, d_centers):
    listed = d_edges.flatten(1, 2)
    d_sources.scatter_add_(1, index.flatten(1)[..., None].expand_as(listed), listed)
    d_centers -= d_edges.sum(2)


def _as_first_partial_sum(partial_sums, whole):
    partial_sums.zero_()[0] = whole


def _edge_forward(sources, centers, index, weight, maxima, winners, sums, slope, MOMENTS, **_):
    outputs = _activations(sources, centers, index, slope) @ weight.T
    _fill((maxima, winners), outputs.max(2))
    if MOMENTS:
        rows = outputs.flatten(0, 2)
        _as_first_partial_sum(sums, torch.stack([rows.mean(0), rows.square().mean(0)]))


def _edge_input_gradients(
    sources, centers, index, weight, winners, d_maxima, gain, offset, d_sources, d_centers,
    slope, MOMENTS, **_,
):  # fmt: skip
    edges = _activations(sources, centers, index, slope)
    d_edges = _d_outputs(index, winners, d_maxima) @ weight
    if MOMENTS:
        d_edges += (2 * edges @ gain + offset) / index.numel()
    _send_to_ends(d_edges.where(edges > 0, d_edges * slope), index, d_sources, d_centers)


def _edge_outer_products(
    sources, centers, index, winners, d_maxima, products, edge_sums, slope, GRAM, **_
):
    edges = _activations(sources, centers, index, slope).flatten(0, 2)
    left = edges if GRAM else _d_outputs(index, winners, d_maxima).flatten(0, 2)
    _as_first_partial_sum(products, left.T @ edges)
    if GRAM:
        _as_first_partial_sum(edge_sums, edges.sum(0))


def _moments_forward(sources, index, centers, sums, **_):
    mean, variance = plain.edge_moments(sources, centers, index, cpu.neighbor_sum)
    _as_first_partial_sum(sums, torch.stack([mean, torch.zeros_like(mean), variance]))


def _moments_backward(sources, index, centers, mean, d_mean, d_variance, d_sources, d_centers, **_):
    deviations = _activations(sources, centers, index, 1) - mean
    _send_to_ends(
        (d_mean + 2 * d_variance * deviations) / index.numel(), index, d_sources, d_centers.zero_()
    )


def _affine_forward(mean, variance, weight, bias, scale, shift, eps, **_):
    _fill((scale, shift), plain.norm_affine(mean, variance, weight, bias, eps))


def _affine_backward(
    mean, variance, weight, d_scale, d_shift, d_mean, d_variance, d_weight, eps, **_
):
    factor, d_gain = (variance + eps).rsqrt(), d_scale - d_shift * mean
    gradients = -d_shift * weight * factor, -d_gain * weight * factor**3 / 2, d_gain * factor
    _fill((d_mean, d_variance, d_weight), gradients)


def _iterate(matrix, left, right, new_left, new_right, norm, **_):
    _fill((new_left, new_right, norm), plain.power_iteration(matrix, left, right))


_TWINS = {
    moments: (_moments_forward, _moments_backward),
    norms: (_affine_forward, _affine_backward, _iterate),
    search: (_sample, _fill_balls, _keep_nearest),
    pooling: (_max_forward, _max_backward, _weighted_sum),
    edge_mlp: (_edge_forward, _edge_input_gradients, _edge_outer_products),
}


def _launch(kernel, twin, *arguments, grid, warmup, enable_fp_fusion, **options):
    options.pop("num_warps", None)
    options.pop("num_stages", None)
    named = dict(inspect.signature(kernel.fn).bind(*arguments, **options).arguments)
    for tensor in tensors_in(named):
        assert tensor.device == torch.device("cuda", current_device()), "not on the current device"
        assert tensor.is_contiguous(), "the kernels assume contiguous tensors"
    with torch.no_grad():
        twin(**on_host(named))
    report(Op(f"triton{twin.__name__}", (), named, None))


def install():
    backends._triton_works = lambda: True
    for module, twins in _TWINS.items():
        for twin in twins:
            kernel = getattr(module, twin.__name__)
            kernel.run = partial(_launch, kernel, twin)
