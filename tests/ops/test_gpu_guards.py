"""What protects a run from a GPU kernel, and a GPU kernel from its arguments."""

import copy
import warnings

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import pretend_cuda
from adaptpoint.ops import plain

pytest.importorskip("triton", "3.0" if torch.cuda.is_available() else "3.7")
pytestmark = pytest.mark.gpu

from adaptpoint.ops import gpu  # noqa: E402
from adaptpoint.ops.gpu import checked  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # the interpreter takes CPU tensors


def arguments_of(name):
    cloud, features = torch.rand(2, 9, 3, device=DEVICE), torch.rand(2, 9, 4, device=DEVICE)
    index = torch.randint(9, (2, 9, 3), device=DEVICE)
    return {
        "farthest_point_sample": (cloud, 3),
        "ball_query": (cloud, cloud, 0.5, 3),
        "knn": (cloud, cloud, 3),
        "feature_knn": (features, features, 3),
        "neighbor_max": (features, index),
        "neighbor_sum": (features, index, cloud),
        "edge_moments": (features, features / 2, index),
        "norm_affine": (*features[0, :4], 1e-5),
        "power_iteration": (features[0], cloud[0, :, 0].clone(), features[1, 0]),
        "edge_mlp_max": (features, features / 2, index, features[0], True, 0),
    }[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", checked.TRIALS)
def test_each_kernel_passes_its_trial_without_touching_the_random_state(name):
    op, arguments = checked.CheckedOp(name, getattr(checked, name).twin), arguments_of(name)
    before = torch.get_rng_state()
    with torch.inference_mode():
        expected = getattr(plain, name)(*copy.deepcopy(arguments))
        torch.testing.assert_close(op(*arguments), expected)
    assert op.passed and not op.failed_on
    assert torch.equal(torch.get_rng_state(), before)


def fails_to_compile(features, index):
    raise RuntimeError("at 3:7:\n    source\nout of resource: shared memory")


def drops_a_slot(features, index):
    return plain.neighbor_max(features, index[..., :-1])


def doubles_the_gradient(features, index):
    return plain.neighbor_max(2 * features - features.detach(), index)


def gives_nan(features, index):
    return plain.neighbor_max(features, index) * torch.nan


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (fails_to_compile, "RuntimeError: out of resource"),
        (drops_a_slot, "from its plain twin"),
        (doubles_the_gradient, "from its plain twin"),
        (gives_nan, "nan from its plain twin"),
    ],
)
def test_a_bad_kernel_is_reported_once_and_the_plain_form_takes_over(kernel, cause):
    op, (features, index) = checked.CheckedOp("neighbor_max"), arguments_of("neighbor_max")
    op.kernel = kernel
    with pytest.warns(UserWarning, match=f"neighbor_max takes its slower torch form.*{cause}"):
        assert torch.equal(op(features, index), plain.neighbor_max(features, index))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert torch.equal(
            op(features[..., :2], index), plain.neighbor_max(features[..., :2], index)
        )


def test_a_trial_runs_once_for_each_variant():
    op, (features, index), widths = (
        checked.CheckedOp("neighbor_max"),
        arguments_of("neighbor_max"),
        [],
    )
    op.kernel = lambda values, index: (
        widths.append(values.shape[2]) or plain.neighbor_max(values, index)
    )
    for width in (4, 4, 2):
        op(features[..., :width], index)
    assert widths == [4, 4, 4, 2, 2]


def test_a_trial_leaves_activation_checkpointing_alone():
    op, (features, index) = checked.CheckedOp("neighbor_max"), arguments_of("neighbor_max")
    op.kernel = plain.neighbor_max
    checkpoint(op, features.requires_grad_(), index, use_reentrant=False).sum().backward()
    assert op.passed and features.grad.sum() == features.numel()


def test_deterministic_runs_avoid_atomic_sums():
    op, (features, index) = checked.CheckedOp("neighbor_max"), arguments_of("neighbor_max")
    op.kernel = fails_to_compile
    torch.use_deterministic_algorithms(True)
    try:
        assert op(features.requires_grad_(), index).grad_fn.name() == "MaxBackward0"
    finally:
        torch.use_deterministic_algorithms(False)
    assert not op.passed and not op.failed_on


@pytest.mark.skipif(pretend_cuda.is_installed(), reason="needs the kernels, not their twins")
@pytest.mark.parametrize("stray", [-1, 9])
@pytest.mark.parametrize("name", ["neighbor_max", "neighbor_sum", "edge_mlp_max"])
def test_an_index_out_of_range_shows_and_reaches_no_other_cloud(name, stray):
    """On a GPU the fronts cannot read the index without waiting for it."""
    arguments = arguments_of(name)
    features = arguments[0].requires_grad_()
    index = next(value for value in arguments if getattr(value, "dtype", None) == torch.int64)
    cloud = 1 if stray < 0 else 0
    index[cloud, 4, 1] = stray
    pooled = getattr(gpu, name)(*arguments)
    pooled = pooled[0] if name == "edge_mlp_max" else pooled
    assert pooled.isfinite().all(2).logical_not().nonzero().tolist() == [[cloud, 4]]
    pooled[cloud].sum().backward()
    assert not features.grad[1 - cloud].any()
