import pytest
import torch
from torch.utils.data import DataLoader

from adaptpoint import ops
from adaptpoint.errors import InputError
from adaptpoint.ops import plain

CLOUDS = {
    "odd size": lambda: torch.rand(2, 203, 3),
    "ties": lambda: torch.randint(5, (2, 150, 3)) / 4,
    "half at the origin": lambda: torch.rand(1, 140, 3) * (torch.rand(1, 140, 1) < 0.5),
    "one position": lambda: torch.ones(1, 40, 3),
    "far from the origin": lambda: torch.rand(1, 70, 3) + 1e4,
    "three points": lambda: torch.rand(1, 3, 3),
}


@pytest.fixture(params=CLOUDS)
def cloud(request):
    return CLOUDS[request.param]()


def on_a_line(*xs):
    return torch.tensor([[[x, 0, 0] for x in xs]], dtype=torch.float32)


def test_fps_follows_its_tie_rule_and_repeats_its_order(on_backend):
    picks = ops.farthest_point_sample(on_backend(on_a_line(0, 0, 4, -4, 2, 4)), 8)
    assert picks.tolist() == [[0, 2, 3, 4, 1, 5, 0, 2]]


def test_balls_are_in_index_order_padded_and_never_empty(on_backend):
    points, centers = on_a_line(9, 0.5, 0.25, 0, 1, 0.125), on_a_line(0, 1.25, 7)
    balls = ops.ball_query(on_backend(points), on_backend(centers), 1, 3)
    assert balls.tolist() == [[[1, 2, 3], [1, 4, 1], [0, 0, 0]]]


def test_knn_is_nearest_first_then_lowest_index(on_backend):
    distances, index = ops.knn(on_backend(on_a_line(3, 1, -1, 0)), on_backend(on_a_line(0)), 3)
    assert (distances.tolist(), index.tolist()) == ([[[0, 1, 1]]], [[[3, 1, 2]]])


def test_fps_equals_its_twin(on_backend, cloud):
    count = min(cloud.shape[1], 80)
    picks = ops.farthest_point_sample(on_backend(cloud), count).cpu()
    assert torch.equal(picks, plain.farthest_point_sample(cloud, count))
    assert all(len(set(row)) == count for row in picks.tolist())


@pytest.mark.parametrize(("radius", "k"), [(0.05, 4), (0.25, 7), (5, 33)])
def test_ball_query_equals_its_twin(on_backend, cloud, radius, k):
    centers = torch.cat([cloud[:, :14], cloud[:, :5] + 0.6], 1)
    balls = ops.ball_query(on_backend(cloud), on_backend(centers), radius, k)
    assert torch.equal(balls.cpu(), plain.ball_query(cloud, centers, radius, k))


@pytest.mark.parametrize("k", [1, 3, 20])
def test_knn_equals_its_twin(on_backend, cloud, k):
    queries, k = torch.cat([cloud[:, :14], cloud[:, :5] + 0.6], 1), min(k, cloud.shape[1])
    found = ops.knn(on_backend(cloud), on_backend(queries), k)
    for ours, twin in zip(found, plain.knn(cloud, queries, k), strict=True):
        assert torch.equal(ours.cpu(), twin)


def test_fps_past_what_fits_in_registers(on_backend):
    cloud = torch.randint(30, (1, 17_001, 3)).float()
    picks = ops.farthest_point_sample(on_backend(cloud), 12)
    assert torch.equal(picks.cpu(), plain.farthest_point_sample(cloud, 12))


@pytest.mark.parametrize("seed", range(8))
def test_searches_of_random_sizes_equal_their_twins(seed, device):
    torch.manual_seed(seed)
    count, queries, k = (int(torch.randint(1, most, ())) for most in (40 * 3**seed, 300, 40))
    cloud = (torch.randn(2, count + k, 3) * torch.rand(3)).round(decimals=2).to(device)
    cloud[0, -1] = 300  # an outlier squeezes the rest into a few cells of the grid
    centers = torch.randn(2, queries, 3).to(device)
    assert torch.equal(ops.knn(cloud, centers, k)[1], plain.knn(cloud, centers, k)[1])
    assert torch.equal(
        ops.ball_query(cloud, centers, 0.2, k), plain.ball_query(cloud, centers, 0.2, k)
    )
    assert torch.equal(ops.farthest_point_sample(cloud, k), plain.farthest_point_sample(cloud, k))


def test_fps_spreads_over_a_small_part_in_metres():
    cloud = torch.rand(1, 500, 3)
    assert torch.equal(
        ops.farthest_point_sample(cloud / 64, 64), ops.farthest_point_sample(cloud, 64)
    )


def test_float64_keeps_its_precision_at_survey_coordinates():
    cloud = torch.randint(1000, (1, 200, 3)).double() / 1024
    assert torch.equal(
        ops.farthest_point_sample(cloud + 5e6, 50), plain.farthest_point_sample(cloud, 50)
    )


def test_knn_distances_are_differentiable():
    points, queries = on_a_line(0, 5).requires_grad_(), on_a_line(1).requires_grad_()
    ops.knn(points, queries, 1)[0].sum().backward()
    assert (points.grad[0, :, 0].tolist(), queries.grad[0, 0, 0]) == ([-2, 0], 2)


def sample_in_a_worker(clouds):
    torch.set_num_threads(2)  # even a worker that asks for threads must not enter OpenMP
    return ops.farthest_point_sample(clouds[0][None], 16)


def test_kernels_run_in_forked_workers_after_threads_have_started():
    clouds = torch.rand(4, 64, 3)
    expected = ops.farthest_point_sample(clouds, 16)
    loader = DataLoader(
        clouds,
        num_workers=2,
        collate_fn=sample_in_a_worker,
        multiprocessing_context="fork",
        timeout=120,
    )
    assert torch.equal(torch.cat(list(loader)), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.farthest_point_sample(x[0], 2), r"\(batch, points, 3\)"),
        (lambda x: ops.farthest_point_sample(x[:, :0], 2), "non-empty"),
        (lambda x: ops.farthest_point_sample(x, 0), "count must be positive"),
        (lambda x: ops.farthest_point_sample(x / 0, 2), "NaN or infinity"),
        (lambda x: ops.ball_query(x, x, -1, 2), "radius must be positive"),
        (lambda x: ops.ball_query(x, x[:1], 1, 2), "batch of 1"),
        (lambda x: ops.knn(x, x, 9), "9 neighbours among 8"),
        (lambda x: ops.neighbor_max(x, torch.full((2, 1, 1), 8)), "between 0 and 7"),
        (lambda x: ops.neighbor_max(x, torch.full((2, 1, 1), -1)), "between 0 and 7"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(torch.rand(2, 8, 3))


@pytest.mark.parametrize(("count", "width", "k"), [(203, 67, 20), (5, 2, 5)])
def test_knn_in_a_feature_space_finds_the_nearest(on_backend, count, width, k):
    features, queries = torch.randn(2, count, width), torch.randn(2, 70, width)
    distances, index = ops.knn(on_backend(features), on_backend(queries), k)
    expected = torch.cdist(queries.double(), features.double()).square().topk(k, largest=False)
    assert torch.equal(index.cpu(), expected.indices)
    torch.testing.assert_close(distances.cpu(), expected.values.float(), atol=1e-3, rtol=0)


@pytest.mark.parametrize("width", [1, 2, 4, 40])
def test_knn_of_any_width_holds_far_from_the_origin(on_backend, width):
    cloud = torch.randperm(80 * width).view(1, 80, width) / 16 + 1e4
    cloud[:, 40:] -= 3e4  # so that no one shift brings every point near the origin
    distances, index = ops.knn(on_backend(cloud), on_backend(cloud), 3)
    exact = (cloud.double()[:, :, None] - cloud.double()[:, None]).square().sum(3)
    assert index[0, :, 0].tolist() == list(range(80))
    expected = exact.topk(3, largest=False).values.float()
    torch.testing.assert_close(distances.cpu(), expected, atol=1e-4, rtol=1e-5)


def test_matching_keeps_float64_precision_at_survey_coordinates():
    points = torch.rand(1, 30, 3).double() / 10 + 5e6
    assert ops.match_points(points, points.flip(1))[0].tolist() == list(range(29, -1, -1))


@pytest.mark.parametrize("count", [1, 17, 150])
@pytest.mark.parametrize("piled", [False, True])
def test_matching_is_one_to_one_and_nearly_optimal(count, piled):
    from scipy.optimize import linear_sum_assignment

    points, partners = torch.rand(2, 2, count, 3) * (torch.rand(2, 2, count, 1) > 0.5 * piled)
    for matches, costs in zip(
        ops.match_points(points, partners), torch.cdist(points, partners), strict=True
    ):
        assert sorted(matches.tolist()) == list(range(count))
        assert (
            costs[range(count), matches].mean()
            <= costs[linear_sum_assignment(costs)].mean() + 1.1e-3
        )
