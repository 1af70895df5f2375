"""Chooses the kernels that serve a tensor."""

import functools
import importlib
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.torch_version import TorchVersion

from . import plain, traced

# Each maps an op's name and kernel to what runs in its place. `adaptpoint profile` counts by one.
WRAPPERS: list[Callable[[str, Callable[..., Any]], Callable[..., Any]]] = []


@functools.cache
def _triton_works() -> bool:
    try:
        triton = importlib.import_module("triton")
        if TorchVersion(triton.__version__) < "3.0":  # where `tl.dot` gained `input_precision`
            raise RuntimeError(f"the kernels need version 3.0, not {triton.__version__}")
        triton.runtime.driver.active.get_current_target()  # builds its launcher with a C compiler
    except Exception as error:
        warnings.warn(f"GPU ops take their slower torch form. Triton: {error}", stacklevel=1)
        return False
    return True


@functools.cache
def backend(device_type: str, dtype: torch.dtype) -> ModuleType:
    if device_type == "cpu":
        return importlib.import_module(".cpu", __package__)
    if device_type == "cuda" and dtype == torch.float32 and _triton_works():
        return importlib.import_module(".gpu.checked", __package__)
    return plain


def kernels_in_use(device: torch.device) -> str:
    """Name what runs the float32 ops on a device.

    Args:
        device: Where the tensors are.

    Returns:
        "Numba", "Triton" or "plain torch". A single Triton kernel may still fail its check on
        first use, and then warns.
    """
    if device.type == "cpu":
        return "Numba"
    return "plain torch" if backend(device.type, torch.float32) is plain else "Triton"


def kernel(name: str, tensor: Tensor) -> Callable[..., Any]:
    """The op `name` for the tensor's device, or its plain form where that has no kernel."""
    chosen = traced if torch.jit.is_tracing() else backend(tensor.device.type, tensor.dtype)
    function = getattr(chosen, name, None) or getattr(plain, name)
    return WRAPPERS[-1](name, function) if WRAPPERS else function
