"""The pretend device catches what CUDA would. These run inside it, from test_gpu_tests.py."""

import pytest
import torch

import pretend_cuda

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not pretend_cuda.is_installed(), reason="runs on the pretend device"),
]

FAULTS = {
    "no device given": (lambda x: x + torch.ones(4), "same device"),
    "an index on the CPU": (lambda x: x.gather(1, torch.zeros(3, 1).long()), "same device"),
    "two GPUs": (lambda x: x + x.to("cuda:1", non_blocking=True), "same device"),
    "NumPy": (lambda x: x.numpy(), "can't convert cuda"),
    "a CPU generator": (lambda x: x.normal_(generator=torch.Generator()), "for generator"),
    "an integer product": (lambda x: x.long() @ x.long().T, "not implemented"),
    "reading a value": (lambda x: x.sum().item(), "synchronizing"),
    "a mask": (lambda x: x[x > 0], "synchronizing"),
    "a constant from the host": (lambda x: x * x.new_tensor([1, 2, 3, 4]), "synchronizing"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_raises(name):
    fault, message = FAULTS[name]
    values = torch.rand(3, 4, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        with pytest.raises((RuntimeError, TypeError), match=message):
            fault(values)
    finally:
        torch.cuda.set_sync_debug_mode("default")
