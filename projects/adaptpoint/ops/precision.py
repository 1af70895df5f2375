"""Keeps geometry out of mixed precision."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def full_precision(values: Tensor) -> Tensor:
    """float64 stays, and everything else becomes float32."""
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


def without_autocast(like: Tensor) -> AbstractContextManager[object]:
    """bfloat16 would move a point by up to 0.4% of its distance from the origin."""
    kind = like.device.type
    return torch.autocast(kind, enabled=False) if kind in ("cpu", "cuda") else nullcontext()
