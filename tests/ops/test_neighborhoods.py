import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from adaptpoint import ops
from adaptpoint.ops import plain
from helpers import with_gradients


@pytest.fixture(params=["full", "padded", "single"])
def index(request):
    """(2, 19, k) into 37 points."""
    if request.param == "padded":
        cloud = torch.rand(2, 37, 3)
        return plain.ball_query(cloud, cloud[:, :19] * 1.5, 0.4, 10)
    return torch.randint(37, (2, 19, 7 if request.param == "full" else 1))


@pytest.mark.parametrize("tied", [False, True])
def test_neighbor_max_equals_its_twin(on_backend, index, tied):
    features = torch.randn(2, 37, 70).round() if tied else torch.randn(2, 37, 70)
    assert_close(
        with_gradients(ops.neighbor_max, on_backend(features), on_backend(index)),
        with_gradients(plain.neighbor_max, features, index),
    )


def test_neighbor_sum_equals_its_twin(on_backend, index):
    inputs = torch.randn(2, 37, 70), index, torch.randn(index.shape)
    assert_close(
        with_gradients(ops.neighbor_sum, *map(on_backend, inputs)),
        with_gradients(plain.neighbor_sum, *inputs),
    )


def test_edge_moments_are_those_of_the_edges(on_backend, index):
    def directly(sources, centers, index):
        edges = (plain.gather(sources, index) - centers[:, :, None]).flatten(0, 2)
        return edges.mean(0), edges.var(0, correction=0)

    inputs = torch.randn(2, 37, 5) + 30, torch.randn(2, 19, 5) + 30, index
    assert_close(
        with_gradients(ops.edge_moments, *map(on_backend, inputs)),
        with_gradients(directly, *inputs),
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize("moments", [False, True])
@pytest.mark.parametrize(
    ("depth", "width"),
    [
        (5, 3),
        pytest.param(64, 128, marks=pytest.mark.slow),
        pytest.param(70, 67, marks=pytest.mark.slow),
    ],
)
def test_edge_mlp_max_equals_the_edges_written_out(on_backend, index, moments, depth, width):
    def directly(sources, centers, index, weight):
        edges = (plain.gather(sources, index) - centers[:, :, None]).relu() @ weight.T
        mean, variance = edges.mean((0, 1, 2)), edges.var((0, 1, 2), correction=0)
        return edges.max(2).values, mean * moments, variance * moments

    inputs = (
        torch.randn(2, 37, depth),
        torch.randn(2, 19, depth),
        index,
        torch.randn(width, depth) / depth**0.5,
    )
    fused = with_gradients(lambda *x: ops.edge_mlp_max(*x, moments), *map(on_backend, inputs))
    assert_close(fused, with_gradients(directly, *inputs), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("centers", "k", "slope"), [(1, 150, 1), (3, 20, 0.25)])
def test_edge_mlp_max_breaks_ties_like_its_twin_across_tiles(on_backend, centers, k, slope):
    def twin(*inputs):
        maxima, mean, mean_square = plain.edge_mlp_max(*inputs, True, slope)
        return maxima, mean, mean_square - mean * mean

    sources, targets, weight = (
        torch.randn(s).round() for s in ((2, 37, 17), (2, centers, 17), (66, 17))
    )
    inputs = sources, targets, torch.randint(37, (2, centers, k)), weight
    fused = with_gradients(lambda *x: ops.edge_mlp_max(*x, True, slope), *map(on_backend, inputs))
    assert_close(fused, with_gradients(twin, *inputs), atol=1e-4, rtol=1e-4)


def test_neighbor_max_over_a_whole_cloud_equals_its_twin(on_backend):
    inputs = torch.randn(2, 150, 5).round(), torch.randperm(150).expand(2, 1, -1)
    assert_close(
        with_gradients(ops.neighbor_max, *map(on_backend, inputs)),
        with_gradients(plain.neighbor_max, *inputs),
    )


def test_interpolation_weighs_the_three_nearest_by_inverse_distance(on_backend):
    points = F.pad(torch.tensor([[[1.0], [2], [-4], [9]]]), (0, 2))
    features = torch.tensor([[[1.0], [10], [100], [1000]]])
    queries = points[:, :2] * torch.tensor([[0], [1]])
    spread = ops.interpolate(*map(on_backend, (features, points, queries)), power=1)
    assert_close(spread.cpu().flatten(), torch.tensor([(1 + 5 + 25) / 1.75, 10]))


@pytest.mark.parametrize(
    "shape", [(2, 3, 203, 16), (1, 2, 128, 32), (1, 2, 130, 3), (2, 4, 4, 256)]
)
def test_attention_equals_the_softmax_written_out(shape):
    def directly(q, k, v):
        return (q @ k.mT / shape[3] ** 0.5).softmax(-1) @ v

    inputs = [torch.randn(shape) * 1.5 for _ in range(3)]
    assert_close(
        with_gradients(ops.attention, *inputs),
        with_gradients(directly, *inputs),
        atol=1e-4,
        rtol=1e-4,
    )


def test_linear_equals_torchs():
    inputs = torch.randn(2, 2000, 64), torch.randn(70, 64), torch.randn(70)
    assert_close(
        with_gradients(ops.linear, *inputs), with_gradients(F.linear, *inputs), atol=1e-3, rtol=1e-4
    )


@pytest.mark.parametrize(
    ("batch", "count", "width", "spread"), [(2, 203, 70, 0.5), (9, 128, 64, 3), (1, 1, 4, 1)]
)
def test_offset_attention_equals_the_shares_written_out(batch, count, width, spread):
    def directly(queries, values):
        shares = (queries @ queries.mT).softmax(2)
        return (shares / (1e-9 + shares.sum(1, keepdim=True))).mT @ values

    inputs = torch.randn(batch, count, width // 4) * spread, torch.randn(batch, count, width)
    expected = with_gradients(directly, *inputs)
    for form in (ops.offset_attention, plain.offset_attention):
        assert_close(with_gradients(form, *inputs), expected, atol=5e-4, rtol=1e-3)
