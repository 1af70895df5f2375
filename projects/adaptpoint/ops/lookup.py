"""Looks points up by index, cloud by cloud."""

import torch
from torch import Tensor

from ..errors import InputError
from . import plain
from .checks import check_in_range, check_same_batch


def gather(values: Tensor, index: Tensor) -> Tensor:
    """Pick points of each cloud: `result[b, i, j] = values[b, index[b, i, j]]`.

    Args:
        values: (B, N, ...) of any dtype.
        index: (B, M, ...) int64 or int32, each from 0 to N − 1. A negative index does not count
            from the end. One out of range raises `InputError` on the CPU, and torch's device-side
            assertion on a GPU.

    Returns:
        (B, M, ..., ...): the axes of `index`, then those of one point. Differentiable in `values`.
    """
    if values.dim() < 2 or index.dim() < 2 or index.dtype not in (torch.int64, torch.int32):
        raise InputError(
            "gather takes (batch, points, ...) values and an integer (batch, picks, ...) index, "
            f"not {tuple(values.shape)} and {index.dtype} {tuple(index.shape)}"
        )
    check_same_batch("indices", index, values)
    index = index.long()
    if values.is_cpu or torch.jit.is_tracing():
        check_in_range(index, values.shape[1])
        return plain.gather(values, index)
    # `Tensor.gather` checks the range on the device, so the host does not wait.
    point_shape = values.shape[2:]
    picks = index.flatten(1)
    picks = picks.view(*picks.shape, *(1 for _ in point_shape)).expand(-1, -1, *point_shape)
    return values.gather(1, picks).unflatten(1, index.shape[1:])
