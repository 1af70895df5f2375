"""Dense operations for which some device has a faster route than torch's default."""

import torch
from torch import Tensor

from ..errors import require
from .backends import kernel


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`values @ weight.T + bias`, as `torch.nn.functional.linear`.

    Args:
        values: (..., C).
        weight: (D, C).
        bias: (D,), or None for no bias.

    Returns:
        (..., D).
    """
    return kernel("linear", values)(values, weight, bias)


def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """softmax(q kᵀ / √d) v, with no mask and no dropout, and without the M × N matrix.

    Args:
        queries: (B, heads, M, d).
        keys: (B, heads, N, d).
        values: (B, heads, N, e).

    Returns:
        (B, heads, M, e).
    """
    return kernel("attention", queries)(queries, keys, values)


def offset_attention(queries: Tensor, values: Tensor) -> Tensor:
    """Each point shares its value out by a softmax of q qᵀ, and each averages what it is given.

    This is PCT's attention. A CPU does not form the N × N matrix.

    Args:
        queries: (B, N, d). They are the keys too.
        values: (B, N, C).

    Returns:
        (B, N, C).
    """
    require(
        queries.dim() == values.dim() == 3 and queries.shape[:2] == values.shape[:2],
        "queries and values must be (batch, points, channels) tensors of the same points",
    )
    return kernel("offset_attention", queries)(queries, values)


def argsort(keys: Tensor) -> Tensor:
    """The rising order along the last axis, as `keys.argsort(stable=True)`.

    Args:
        keys: (..., N) of any real dtype. Equal keys keep their order, −0 equals 0, and NaN comes
            last. Non-negative float32 keys are the fastest.

    Returns:
        (..., N) int64: the place of the smallest key first.
    """
    require(keys.dim() > 0, "keys must have an axis to sort along")
    if keys.dtype in (torch.float16, torch.bfloat16):
        keys = keys.float()
    return kernel("argsort", keys)(keys.detach().contiguous())


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` for each cloud of a batch.

    Args:
        left: (B, M, K).
        right: (B, K, N).

    Returns:
        (B, M, N).
    """
    return kernel("matmul", left)(left, right)
