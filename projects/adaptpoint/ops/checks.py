"""What the fronts demand before a kernel, which checks no bounds, sees its arguments.

Values are read on the CPU only: on a GPU that would make every call wait for the device.
"""

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, NonFiniteError
from .precision import full_precision


def checked_rows(name: str, values: Tensor, width: int | None = None) -> Tensor:
    """A non-empty (B, N, width) tensor, made contiguous and at least float32."""
    if values.dim() != 3 or values.numel() == 0 or width not in (None, values.shape[2]):
        wanted = f"(batch, points, {width or 'channels'})"
        raise InputError(f"{name} must be a non-empty {wanted} tensor, not {tuple(values.shape)}")
    return full_precision(values).contiguous()


def checked_positions(name: str, values: Tensor, width: int | None = 3) -> Tensor:
    values = checked_rows(name, values.detach(), width)
    if values.is_cpu and not np.isfinite(values.numpy()).all():
        raise NonFiniteError(f"{name} hold NaN or infinity")
    return values


def check_same_batch(name: str, values: Tensor, like: Tensor) -> None:
    if len(values) != len(like) or values.device != like.device:
        raise InputError(
            f"{name} are a batch of {len(values)} on {values.device}, "
            f"but belong to a batch of {len(like)} on {like.device}"
        )


def check_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise InputError(f"{name} must be positive, not {value}")


def checked_index(index: Tensor, features: Tensor) -> Tensor:
    """A non-empty (B, M, k) int64 index into the points of `features`."""
    if index.dim() != 3 or index.numel() == 0 or index.dtype != torch.int64:
        found = f"{index.dtype} {tuple(index.shape)}"
        raise InputError(f"index must be a non-empty int64 (batch, centers, k) tensor, not {found}")
    check_same_batch("indices", index, features)
    check_in_range(index, features.shape[1])
    return index.contiguous()


def check_in_range(index: Tensor, count: int) -> None:
    if not index.is_cpu or index.numel() == 0 or torch.jit.is_tracing():
        return
    # Read as unsigned, a negative index is a huge one, so one pass checks both ends.
    if index.numpy().view(np.uint64).max() >= count:
        wrong = index[(index < 0) | (index >= count)][0]
        raise InputError(f"index must lie between 0 and {count - 1}, but holds {int(wrong)}")
