import importlib

import pytest
import torch

from adaptpoint.ops import backends


@pytest.fixture(params=["plain", "cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def on_backend(request, monkeypatch):
    """Routes the fronts to one back end, and gives a function that moves tensors to its device.

    Without a GPU, Triton's interpreter runs the GPU kernels on CPU tensors.
    """
    if request.param == "gpu":
        pytest.importorskip("triton", "3.0" if torch.cuda.is_available() else "3.7")
    module = importlib.import_module(f"adaptpoint.ops.{request.param}")
    monkeypatch.setattr(backends, "backend", lambda *_: module)
    device = "cuda" if request.param == "gpu" and torch.cuda.is_available() else "cpu"
    return lambda tensor: tensor.to(device)
