"""Dense operations for which some device has a faster route than torch's default."""

from torch import Tensor

from .backends import kernel


def linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`."""
    return kernel("linear", values)(values, weight, bias)


def attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """softmax(q kᵀ / √d) v for (B, heads, N, d) tensors, without the N × N matrix."""
    return kernel("attention", queries)(queries, keys, values)


def argsort(keys: Tensor) -> Tensor:
    """The stable rising order of non-negative keys along the last axis, compared in float32."""
    return kernel("argsort", keys)(keys.detach().float().contiguous())


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """(B, M, K) @ (B, K, N)."""
    return kernel("matmul", left)(left, right)
