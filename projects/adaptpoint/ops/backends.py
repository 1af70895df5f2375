"""Chooses the kernels that serve a tensor."""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch import Tensor

from . import plain


@functools.cache
def _backend(device_type: str) -> ModuleType:
    if device_type == "cpu":
        return importlib.import_module(".cpu", __package__)
    return plain


def kernel(name: str, tensor: Tensor) -> Callable[..., Any]:
    """The op `name` for the tensor's device, or its plain form where that has no kernel."""
    return getattr(_backend(tensor.device.type), name, None) or getattr(plain, name)
