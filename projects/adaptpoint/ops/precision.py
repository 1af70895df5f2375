"""Keeps geometry out of mixed precision."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def full_precision(values: Tensor) -> Tensor:
    """Widen values to a dtype that geometry can use.

    Args:
        values: A tensor of any shape and dtype.

    Returns:
        The same tensor if it is float32 or float64, and otherwise a float32 copy.
    """
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


def without_autocast(like: Tensor) -> AbstractContextManager[object]:
    """Switch autocast off: bfloat16 would move a point by 0.4% of its distance from the origin.

    Args:
        like: A tensor on the device whose autocast is meant.

    Returns:
        A context manager.
    """
    kind = like.device.type
    return torch.autocast(kind, enabled=False) if kind in ("cpu", "cuda") else nullcontext()
