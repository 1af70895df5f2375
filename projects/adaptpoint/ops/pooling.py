"""Autograd for the pooling kernels, which the CPU and GPU back ends both provide."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .plain import gather


class NeighborMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: ModuleType, features: Tensor, index: Tensor) -> Tensor:
        maxima, winners = kernels.max_forward(features, index)
        ctx.save_for_backward(winners)
        ctx.kernels, ctx.shape = kernels, features.shape
        return maxima

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_maxima: Tensor) -> Any:
        d_features = d_maxima.new_zeros(ctx.shape)
        ctx.kernels.max_backward(d_maxima.contiguous(), *ctx.saved_tensors, d_features)
        return None, d_features, None


class NeighborSum(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernels: ModuleType, features: Tensor, index: Tensor, weights: Tensor
    ) -> Tensor:
        ctx.save_for_backward(features if weights.requires_grad else None, index, weights)
        ctx.kernels, ctx.shape = kernels, features.shape
        return kernels.sum_forward(features, index, weights)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_sums: Tensor) -> Any:
        features, index, weights = ctx.saved_tensors
        d_features = d_weights = None
        if ctx.needs_input_grad[1]:
            d_features = d_sums.new_zeros(ctx.shape)
            ctx.kernels.sum_backward(d_sums.contiguous(), index, weights, d_features)
        if features is not None:
            d_weights = (gather(features, index) * d_sums[:, :, None]).sum(-1)
        return None, d_features, None, d_weights
