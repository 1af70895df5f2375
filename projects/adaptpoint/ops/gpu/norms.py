"""The bookkeeping of batch and spectral norms in Triton: one launch for a dozen tiny torch ops."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from .launch import launch

_CHANNELS = 256  # a program's block
_MATRIX_BLOCK = 8192  # elements


@triton.jit
def _affine_forward(mean, variance, weight, bias, scale, shift, width, eps, CHANNELS: tl.constexpr):
    channels = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    exists = channels < width
    deviation = tl.sqrt_rn(tl.load(variance + channels, exists, 1.0) + eps)
    gain = tl.load(weight + channels, exists, 0.0) / deviation
    offset = tl.load(bias + channels, exists, 0.0) - tl.load(mean + channels, exists, 0.0) * gain
    tl.store(scale + channels, gain, exists)
    tl.store(shift + channels, offset, exists)


@triton.jit
def _affine_backward(
    mean, variance, weight, d_scale, d_shift, d_mean, d_variance, d_weight, width, eps,
    CHANNELS: tl.constexpr,
):  # fmt: skip
    channels = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    exists = channels < width
    squared = tl.load(variance + channels, exists, 1.0) + eps
    deviation = tl.sqrt_rn(squared)
    gain = tl.load(weight + channels, exists, 0.0) / deviation
    d_offset = tl.load(d_shift + channels, exists, 0.0)
    d_gain = tl.load(d_scale + channels, exists, 0.0)
    d_gain -= d_offset * tl.load(mean + channels, exists, 0.0)
    tl.store(d_mean + channels, -d_offset * gain, exists)
    tl.store(d_variance + channels, -0.5 * d_gain * gain / squared, exists)
    tl.store(d_weight + channels, d_gain / deviation, exists)


def _for_each_channel(kernel: Any, *vectors: Tensor, eps: float) -> None:
    width = len(vectors[0])
    launch(kernel, triton.cdiv(width, _CHANNELS), *vectors, width, eps, CHANNELS=_CHANNELS)


class _NormAffine(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float
    ) -> tuple[Tensor, Tensor]:
        scale, shift = torch.empty_like(mean), torch.empty_like(mean)
        _for_each_channel(_affine_forward, mean, variance, weight, bias, scale, shift, eps=eps)
        ctx.save_for_backward(mean, variance, weight)
        ctx.eps = eps
        return scale, shift

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_scale: Tensor, d_shift: Tensor) -> Any:
        inputs = ctx.saved_tensors
        gradients = [torch.empty_like(vector) for vector in inputs]
        d_outputs = d_scale.contiguous(), d_shift.contiguous()
        _for_each_channel(_affine_backward, *inputs, *d_outputs, *gradients, eps=ctx.eps)
        return *gradients, d_shift, None


def norm_affine(
    mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    vectors = (vector.contiguous() for vector in (mean, variance, weight, bias))
    return _NormAffine.apply(*vectors, float(eps))


@triton.jit
def _iterate(
    matrix, left, right, new_left, new_right, norm, height, width,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """One program reads the matrix once: a block of whole rows serves W v, and then Wᵀ W v."""
    columns = tl.arange(0, COLUMNS)
    vector = tl.load(right + columns, columns < width, 0.0)
    returned, squares = tl.zeros((COLUMNS,), tl.float32), tl.zeros((ROWS,), tl.float32)
    for start in range(0, height, ROWS):
        rows = start + tl.arange(0, ROWS)
        inside = (rows < height)[:, None] & (columns < width)[None, :]
        block = tl.load(matrix + rows[:, None] * width + columns[None, :], inside, 0.0)
        image = tl.sum(block * vector[None, :], 1)
        tl.store(new_left + rows, image, rows < height)
        squares += image * image
        returned += tl.sum(block * image[:, None], 0)
    tl.debug_barrier()
    length = tl.maximum(tl.sqrt_rn(tl.sum(squares, 0)), 1e-12)
    for start in range(0, height, COLUMNS):
        exists = start + columns < height
        unit = tl.load(new_left + start + columns, exists, 0.0) / length
        tl.debug_barrier()  # a value that several warps hold is read by all before one writes it
        tl.store(new_left + start + columns, unit, exists)
        tl.store(left + start + columns, unit, exists)
    returned /= length
    largest = tl.sqrt_rn(tl.sum(returned * returned, 0))
    returned /= tl.maximum(largest, 1e-12)
    tl.store(right + columns, returned, columns < width)
    tl.store(new_right + columns, returned, columns < width)
    tl.store(norm, largest)


def power_iteration(matrix: Tensor, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    height, width = matrix.shape
    columns = max(triton.next_power_of_2(width), 64)
    results = torch.empty_like(left), torch.empty_like(right), matrix.new_empty(())
    launch(
        _iterate, 1, matrix.contiguous(), left, right, *results, height, width,
        ROWS=max(_MATRIX_BLOCK // columns, 1), COLUMNS=columns, num_warps=8,
    )  # fmt: skip
    return results
