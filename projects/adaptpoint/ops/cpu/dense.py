"""Faster CPU routes for dense operations."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .. import plain

_INFINITY_BITS = 0x7F800000
# In multiply-adds. Below it, or without AVX-512, oneDNN's set-up costs more than it saves.
_CONVOLVE_FROM = 2**24 if torch.backends.cpu.get_cpu_capability() == "AVX512" else math.inf


def linear(values: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A 1 × 1 convolution reaches oneDNN, which uses AVX-512 on AMD too, where MKL does not."""
    work = values.numel() * len(weight)
    if work < _CONVOLVE_FROM or min(weight.shape) < 16 or values.dtype == torch.float64:
        return F.linear(values, weight, bias)
    image = values.reshape(1, -1, 1, values.shape[-1]).permute(0, 3, 1, 2)
    # Dilation means nothing here, but without it a single thread is sent back to MKL.
    rows = F.conv2d(image, weight[..., None, None], bias, dilation=2).permute(0, 2, 3, 1)
    return rows.reshape(*values.shape[:-1], -1)


def argsort(keys: Tensor) -> Tensor:
    """Floats from +0 to infinity sort as their bits do, and NumPy sorts integers with SIMD."""
    if keys.dtype != torch.float32:
        return plain.argsort(keys)
    bits = keys.numpy().view(np.uint32)
    if bits.max(initial=0) > _INFINITY_BITS:  # a minus sign or a NaN
        return plain.argsort(keys)
    packed = bits.astype(np.int64)
    packed <<= 32
    packed |= np.arange(keys.shape[-1])
    packed.sort()
    packed &= 0xFFFFFFFF
    return torch.from_numpy(packed)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    if left.shape[1] * right.shape[1:].numel() < 4 * _CONVOLVE_FROM:
        return left @ right
    if len(left) == 1:
        return linear(left, right[0].T, None)
    return torch.cat([matmul(a, b) for a, b in zip(left.split(1), right.split(1), strict=True)])
