import pytest
import torch

from adaptpoint import ops
from adaptpoint.ops.precision import tf32_is_allowed


@pytest.mark.parametrize("setting", ["high", "medium"])
def test_geometry_is_exact_and_the_users_tf32_setting_survives(device, setting):
    points = torch.rand(256, 256, device=device)
    exact = points @ points
    torch.set_float32_matmul_precision(setting)
    try:
        assert tf32_is_allowed()
        with pytest.raises(KeyError), ops.without_autocast(points):
            assert not tf32_is_allowed()
            assert torch.equal(points @ points, exact)
            raise KeyError
        assert torch.get_float32_matmul_precision() == setting
    finally:
        torch.set_float32_matmul_precision("highest")


def test_the_newer_tf32_switch_is_honoured_too():
    matmul = torch.backends.cuda.matmul
    if torch.__version__ < "2.9":
        pytest.skip("needs torch 2.9")
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        with ops.without_autocast(torch.zeros(1)):
            assert matmul.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = before
