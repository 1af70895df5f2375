"""Keeps geometry out of mixed precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor

_HAS_FP32_PRECISION = torch.__version__ >= "2.9"


def full_precision(values: Tensor) -> Tensor:
    """Widen values to a dtype that geometry can use.

    Args:
        values: A tensor of any shape and dtype.

    Returns:
        The same tensor if it is float32 or float64, and otherwise a float32 copy.
    """
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


@contextmanager
def without_autocast(like: Tensor) -> Iterator[None]:
    """Compute in true float32 inside a `with` block, whatever autocast and TF32 are set to.

    bfloat16 would move a point by up to 0.4% of its distance from the origin, and TF32 by 0.05%.

    Args:
        like: A tensor on the device whose autocast is meant.
    """
    kind = like.device.type
    autocast = torch.autocast(kind, enabled=False) if kind in ("cpu", "cuda") else nullcontext()
    with autocast, _without_tf32() if tf32_is_allowed() else nullcontext():
        yield


@contextmanager
def _without_tf32() -> Iterator[None]:
    """torch has two switches for TF32 and refuses a mix, so this turns the one that was used."""
    switch: Callable[[str], None]
    try:
        before, exact = torch.get_float32_matmul_precision(), "highest"
        switch = torch.set_float32_matmul_precision
    except RuntimeError:
        before, exact = "tf32", "ieee"
        switch = partial(setattr, torch.backends.cuda.matmul, "fp32_precision")
    switch(exact)
    try:
        yield
    finally:
        switch(before)


def tf32_is_allowed() -> bool:
    """Whether float32 products on a GPU may round their inputs to ten bits."""
    matmul = torch.backends.cuda.matmul
    if _HAS_FP32_PRECISION:  # it also reflects `allow_tf32`
        return matmul.fp32_precision == "tf32"
    return matmul.allow_tf32
