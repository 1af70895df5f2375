"""How every Triton kernel is compiled and started."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
import triton
from torch import Tensor

from ..precision import tf32_is_allowed

Kernel = Any  # a `triton.jit` function

_SIZES = ("total", "n", "m", "k", "count", "shares")


def jit_for_any_size(function: Callable[..., None]) -> Kernel:
    """`triton.jit`, without its new compilation when a cloud's size is 1 or a multiple of 16."""
    names = [name for name in inspect.signature(function).parameters if name in _SIZES]
    return triton.jit(function, do_not_specialize=names)


def launch(kernel: Kernel, programs: int, *arguments: Any, **options: Any) -> None:
    """Run on the first argument's device. Unfused multiply-adds keep distances equal to torch's."""
    first: Tensor = arguments[0]
    with torch.cuda.device(first.device) if first.is_cuda else nullcontext():
        kernel[(programs,)](*arguments, enable_fp_fusion=False, **options)


def product_precision(device: torch.device) -> str:
    """TF32 where torch's own products may round as much, or else three that add up to float32."""
    is_nvidia = device.type == "cuda" and torch.version.hip is None
    if not is_nvidia or torch.cuda.get_device_capability(device) < (8, 0):
        return "ieee"
    return "tf32" if torch.is_autocast_enabled() or tf32_is_allowed() else "tf32x3"
