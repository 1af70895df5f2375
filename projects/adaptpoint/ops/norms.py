"""The small vector arithmetic of batch and spectral norms, which a GPU does in few launches."""

import functools
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..errors import InputError
from . import plain
from .backends import kernel


def norm_affine(
    mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    """A batch norm with given statistics, as the map x ↦ x · scale + shift.

    Args:
        mean: (C,) of the values to be normalised.
        variance: (C,) of the same.
        weight: (C,), the norm's learned scale.
        bias: (C,), the norm's learned shift.
        eps: What the norm adds to the variance.

    Returns:
        scale: (C,). Like `shift`, it is differentiable in all four tensors.
        shift: (C,).
    """
    vectors = mean, variance, weight, bias
    if not torch.jit.is_tracing():
        _check_vectors(vectors, [len(mean)] * 4, mean)
    is_mixed = any(vector.dtype != mean.dtype for vector in vectors)
    fold = plain.norm_affine if is_mixed else kernel("norm_affine", mean)
    return fold(*vectors, eps)


def scaled_and_shifted(values: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """values · scale + shift, with one op for all three gradients, where `addcmul` takes seven.

    Args:
        values: (..., C).
        scale: (C,).
        shift: (C,).

    Returns:
        (..., C).
    """
    is_mixed = not values.dtype == scale.dtype == shift.dtype
    if is_mixed or not torch.is_grad_enabled() or torch.jit.is_tracing():
        return shift.addcmul(values, scale)
    rows = values.reshape(-1, values.shape[-1])
    mean, variance = _standard_moments(rows.shape[1], rows.device, rows.dtype)
    rows = torch.native_batch_norm(rows, scale, shift, mean, variance, False, 0, 0)[0]
    return torch.ops.aten._unsafe_view(rows, values.shape)  # a true view slows in-place ops


@functools.cache
@torch.inference_mode(False)
def _standard_moments(
    width: int, device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The running statistics under which a batch norm only scales and shifts."""
    zeros = torch.zeros(width, device=device, dtype=dtype)
    return zeros, zeros + 1


def spectrally_normalized(weight: Tensor, left: Tensor, right: Tensor, iterate: bool) -> Tensor:
    """A matrix over its largest singular value, as `torch.nn.utils.parametrizations` has it.

    Args:
        weight: (D, C).
        left: (D,), contiguous: the running estimate of the first left singular vector.
        right: (C,), contiguous: that of the right one.
        iterate: Whether to improve both estimates first, in place, by one power iteration.

    Returns:
        (D, C): weight / (leftᵀ weight right). The gradient treats the vectors as constants.
    """
    if weight.dim() != 2:
        raise InputError(f"weight must be a matrix, not {tuple(weight.shape)}")
    if not torch.jit.is_tracing():
        _check_vectors((left, right), list(weight.shape), weight)
    if not iterate:
        return weight / (left.clone() @ weight @ right.clone())
    if not all(vector.is_contiguous() and vector.dtype == weight.dtype for vector in (left, right)):
        raise InputError("the singular vectors must be contiguous, and of the weight's dtype")
    estimates = kernel("power_iteration", weight)(weight.detach(), left, right)
    return _OverSingularValue.apply(weight, *estimates)


class _OverSingularValue(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, left: Tensor, right: Tensor, value: Tensor) -> Tensor:
        normalized = weight / value
        ctx.save_for_backward(normalized, left, right, value)
        return normalized

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_normalized: Tensor) -> Any:
        normalized, left, right, value = ctx.saved_tensors
        along = d_normalized.flatten() @ normalized.flatten()
        return d_normalized.addr(left * along, right, alpha=-1).div_(value), None, None, None


def _check_vectors(vectors: tuple[Tensor, ...], lengths: list[int], like: Tensor) -> None:
    for vector, length in zip(vectors, lengths, strict=True):
        if vector.shape != (length,) or vector.device != like.device:
            found = f"{tuple(vector.shape)} on {vector.device}"
            raise InputError(f"expected a vector of {length} on {like.device}, not {found}")
