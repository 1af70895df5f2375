import pytest
import torch

from adaptpoint import ops
from adaptpoint.errors import InputError
from adaptpoint.ops import backends


@pytest.mark.parametrize("point_shape", [(), (3,), (2, 3)])
@pytest.mark.parametrize("index_shape", [(4,), (4, 2), (0,)])
def test_gather_looks_into_each_cloud(device, point_shape, index_shape):
    values = torch.randn(2, 5, *point_shape).to(device)
    index = torch.randint(5, (2, *index_shape)).to(device)
    expected = torch.stack([values[0][index[0]], values[1][index[1]]])
    assert torch.equal(ops.gather(values, index), expected)
    assert torch.equal(ops.gather(values, index.int()), expected)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ([[5], [0]], "between 0 and 4, but holds 5"),
        ([[0], [-1]], "between 0 and 4, but holds -1"),
        ([[0]], "batch of 1"),
        ([[0.0], [1.0]], "integer"),
        ([[True], [False]], "integer"),
        ([0, 1], r"\(batch, picks, ...\)"),
    ],
)
def test_gather_never_reaches_another_cloud(index, message):
    with pytest.raises(InputError, match=message):
        ops.gather(torch.rand(2, 5, 3), torch.tensor(index))


def test_edge_moments_refuse_an_index_out_of_range():
    with pytest.raises(InputError, match="between 0 and 4"):
        ops.edge_moments(torch.rand(2, 5, 3), torch.rand(2, 1, 3), torch.full((2, 1, 1), 5))


@pytest.mark.parametrize(
    ("keys", "order"),
    [
        (torch.tensor([2, 0, 2, torch.inf, 0, 1e-45]), [1, 4, 5, 0, 2, 3]),
        (torch.tensor([-1, 3, -2, -torch.inf, -1]), [3, 2, 0, 4, 1]),
        (torch.tensor([0.0, -0.0, 0.0]), [0, 1, 2]),
        (torch.tensor([-torch.nan, torch.inf, torch.nan, 0]), [3, 1, 0, 2]),
        (torch.tensor([1 + 1e-12, 1], dtype=torch.float64), [1, 0]),
        (torch.tensor([2**40 + 1, 2**40, -3]), [2, 1, 0]),
        (torch.tensor([2, -1, 1], dtype=torch.bfloat16), [1, 2, 0]),
        (torch.tensor([[3.0, 1], [2, 4]]).T, [[1, 0], [0, 1]]),
        (torch.empty(2, 0), [[], []]),
    ],
)
def test_argsort_is_stable_and_orders_any_keys(device, keys, order):
    assert ops.argsort(keys.to(device)).tolist() == order


def test_the_kernels_in_use_are_named():
    assert backends.kernels_in_use(torch.device("cpu")) == "Numba"
    assert backends.kernels_in_use(torch.device("meta")) == "plain torch"
