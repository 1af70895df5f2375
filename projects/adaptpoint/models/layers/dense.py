"""The per-point layer that every network here is made of."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ... import ops

RELU, LEAKY, NO_ACTIVATION = 0.0, 0.2, 1.0  # slopes below zero


class Dense(nn.Module):
    """Linear map, batch norm and activation on the last axis. `slope` is the activation's below 0."""

    def __init__(
        self, in_channels: int, out_channels: int, slope: float = RELU, bias: bool = False
    ) -> None:
        super().__init__()
        self.linear = nn.Linear(in_channels, out_channels, bias)
        self.norm = nn.BatchNorm1d(out_channels)
        self.slope = slope

    def forward(self, values: Tensor) -> Tensor:
        weight, bias = self.linear.weight, self.linear.bias
        if self.uses_batch_statistics(values.shape[:-1].numel()):
            return self.finish(ops.linear(values, weight, bias))
        scale, shift = self.affine()
        return self.activate(ops.linear(values, weight * scale[:, None], shift))

    def finish(self, projected: Tensor) -> Tensor:
        """Normalise and activate the output of `linear`, however it was computed."""
        rows = projected.reshape(-1, projected.shape[-1])
        if self.uses_batch_statistics(len(rows)):
            return self.activate(self.norm(rows)).view(projected.shape)
        scale, shift = self._norm_affine(self.norm.running_mean, self.norm.running_var)
        return self.activate(shift.addcmul(projected, scale))

    def activate(self, values: Tensor) -> Tensor:
        """In place."""
        if self.slope == NO_ACTIVATION:
            return values
        return values.relu_() if self.slope == RELU else F.leaky_relu_(values, self.slope)

    def uses_batch_statistics(self, rows: int) -> bool:
        """A lone row has no variance, so it takes the running statistics even in training."""
        return self.norm.training and rows > 1

    def affine(
        self, moments: tuple[Tensor, Tensor] | None = None, rows: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The bias and the norm together, as a scale and shift of `linear.weight`'s output.

        Given that output's mean and variance over a batch of `rows`, this uses and tracks them as
        the norm itself would have. Otherwise it uses the running statistics.
        """
        norm: Any = self.norm
        bias = 0 if self.linear.bias is None else self.linear.bias
        if moments is None:
            return self._norm_affine(norm.running_mean - bias, norm.running_var)
        mean, variance = moments
        if norm.track_running_stats:
            with torch.no_grad():
                norm.num_batches_tracked += 1
                rate = 1 / norm.num_batches_tracked if norm.momentum is None else norm.momentum
                norm.running_mean.lerp_(mean + bias, rate)
                norm.running_var.lerp_(variance * (rows / (rows - 1)), rate)
        # The bias cancels, but stays in the graph so that it has a gradient like any parameter.
        return self._norm_affine(mean + 0 * bias, variance)

    def _norm_affine(self, mean: Any, variance: Any) -> tuple[Tensor, Tensor]:
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        return scale, self.norm.bias - mean * scale


def dense_stack(channels: Sequence[int], slope: float = RELU, bias: bool = False) -> nn.Sequential:
    """`Dense` layers from channels[0] through each later width."""
    return nn.Sequential(*(Dense(a, b, slope, bias) for a, b in pairwise(channels)))
