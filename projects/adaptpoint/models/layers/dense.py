"""The per-point layer that every network here is made of."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ... import ops

RELU, LEAKY, NO_ACTIVATION = 0.0, 0.2, 1.0  # slopes below zero


class _SumOverRanks(torch.autograd.Function):
    """torch's own differentiable `all_reduce` is deprecated, and its successor is private."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        torch.distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, d_total: Tensor) -> Any:
        return _SumOverRanks.apply(d_total)


all_reduce = _SumOverRanks.apply


class Normalizing(nn.Module):
    """A layer that ends in a batch norm and an activation, on the last axis."""

    norm: nn.BatchNorm1d
    slope: float  # the activation's gain below zero

    def finish(self, projected: Tensor) -> Tensor:
        """Normalise and activate (..., C) values, however they were computed."""
        rows = projected.reshape(-1, projected.shape[-1])
        if self.uses_batch_statistics(len(rows)) and self._is_synchronized:
            variance, mean = torch.var_mean(ops.full_precision(rows), 0, correction=0)
            scale, shift = self._norm_affine(*self._tracked(mean, variance, len(rows)))
            return self.activate(shift.addcmul(projected, scale))
        if self.uses_batch_statistics(len(rows)):
            return self.activate(self.norm(rows)).view(projected.shape)
        scale, shift = self._norm_affine(*self._running())
        return self.activate(shift.addcmul(projected, scale))

    def activate(self, values: Tensor) -> Tensor:
        """In place."""
        if self.slope == NO_ACTIVATION:
            return values
        return values.relu_() if self.slope == RELU else F.leaky_relu_(values, self.slope)

    def uses_batch_statistics(self, rows: int) -> bool:
        """A lone row has no variance, so it takes the running statistics even in training."""
        return self.norm.training and rows > 1

    @property
    def _is_synchronized(self) -> bool:
        """torch's own SyncBatchNorm runs on GPUs only, and needs the rows themselves."""
        return isinstance(self.norm, nn.SyncBatchNorm) and torch.distributed.is_initialized()

    def _running(self) -> tuple[Any, Any]:
        return self.norm.running_mean, self.norm.running_var

    def _tracked(self, mean: Tensor, variance: Tensor, rows: int) -> tuple[Tensor, Tensor]:
        """Pool a batch's moments over the ranks if need be, and update the running statistics."""
        norm: Any = self.norm
        if self._is_synchronized:  # every rank has equally many rows
            ranks = torch.distributed.get_world_size()
            mean, square = all_reduce(torch.stack([mean, variance + mean * mean])) / ranks
            variance, rows = (square - mean * mean).clamp_min(0), rows * ranks
        if norm.track_running_stats:
            with torch.no_grad():
                norm.num_batches_tracked += 1
                measured = mean, variance * (rows / (rows - 1))
                if norm.momentum is None:
                    for running, new in zip(self._running(), measured, strict=True):
                        running.lerp_(new, 1 / norm.num_batches_tracked)
                else:
                    torch._foreach_lerp_(self._running(), measured, norm.momentum)
        return mean, variance

    def _norm_affine(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        return ops.norm_affine(mean, variance, self.norm.weight, self.norm.bias, self.norm.eps)


class Norm(Normalizing):
    """Batch norm and activation of (..., channels) values. `slope` is as in `Dense`."""

    def __init__(self, channels: int, slope: float = RELU) -> None:
        super().__init__()
        self.norm, self.slope = nn.BatchNorm1d(channels), slope

    def forward(self, values: Tensor) -> Tensor:
        return self.finish(values)

    def affine(
        self, moments: tuple[Tensor, Tensor] | None = None, rows: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The norm as a scale and shift. The arguments are as in `Dense.affine`."""
        statistics = self._running() if moments is None else self._tracked(*moments, rows)
        return self._norm_affine(*statistics)


class Dense(Normalizing):
    """Linear map, batch norm and activation: (..., in_channels) to (..., out_channels).

    The fused layers read `linear` and `norm` without calling them, so forward hooks may not fire.

    Args:
        in_channels, out_channels: The widths.
        slope: The activation's gain below zero: `RELU`, `LEAKY`, `NO_ACTIVATION` or any between.
        bias: Whether the linear map has one.
    """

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

    def affine(
        self, moments: tuple[Tensor, Tensor] | None = None, rows: int = 0
    ) -> tuple[Tensor, Tensor]:
        """The bias and the norm together, as a scale and shift of `linear.weight`'s output.

        Given that output's mean and variance over a batch of `rows`, this uses and tracks them as
        the norm itself would have. Otherwise it uses the running statistics.
        """
        bias = self.linear.bias
        if moments is None:
            mean, variance = self._running()
        else:
            mean, variance = moments
            mean, variance = self._tracked(mean if bias is None else mean + bias, variance, rows)
        return self._norm_affine(mean if bias is None else mean - bias, variance)

    def folded(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias of one linear map that includes the norm, for these (..., C) values.

        The batch's statistics come from the values' covariance, which is cheap if C is small.
        """
        rows, weight, moments = values.flatten(0, -2), self.linear.weight, None
        if self.uses_batch_statistics(rows.shape[0]):
            with ops.without_autocast(values):
                mean = rows.mean(0)
                centered = rows - mean
                covariance = centered.T @ centered / len(rows)
                moments = weight @ mean, (weight @ covariance * weight).sum(1).clamp_min(0)
        scale, shift = self.affine(moments, rows.shape[0])
        return weight * scale[:, None], shift


class ContextDense(Dense):
    """A `Dense` layer on [each point's features, one vector for its whole cloud].

    Args:
        point_channels, context_channels: The widths C and D of the two.
        out_channels, slope, bias: As in `Dense`.
    """

    def __init__(
        self,
        point_channels: int,
        context_channels: int,
        out_channels: int,
        slope: float = RELU,
        bias: bool = False,
    ) -> None:
        super().__init__(point_channels + context_channels, out_channels, slope, bias)
        self.widths = [point_channels, context_channels]

    def forward(self, features: Tensor, context: Tensor) -> Tensor:  # type: ignore[override]
        """`features` is (..., N, C) and `context` (..., D), which is projected only once."""
        of_point, of_context = self.linear.weight.split(self.widths, 1)
        shared = ops.linear(context, of_context, self.linear.bias)
        return self.finish(ops.linear(features, of_point) + shared[..., None, :])


class Linear(nn.Linear):
    """`nn.Linear` by the device's fastest route."""

    def forward(self, values: Tensor) -> Tensor:
        return ops.linear(values, self.weight, self.bias)


def one_hot(labels: Tensor, count: int) -> Tensor:
    """(B,) labels as (B, count) booleans. Unlike torch's, it never waits for the device."""
    return labels[:, None] == torch.arange(count, device=labels.device)


def dense_stack(
    channels: Sequence[int],
    slope: float = RELU,
    bias: bool = False,
    last_slope: float | None = None,
) -> nn.Sequential:
    """`Dense` layers in series.

    Args:
        channels: The input's width, then each layer's.
        slope, bias: As in `Dense`.
        last_slope: The last layer's slope, if it differs.
    """
    layers = [Dense(a, b, slope, bias) for a, b in pairwise(channels)]
    if last_slope is not None:
        layers[-1].slope = last_slope
    return nn.Sequential(*layers)


def unstack(stack: nn.Sequential | nn.ModuleList) -> list[Dense]:
    """The layers of a `dense_stack`, as the pooling functions take them."""
    return [layer for layer in stack if isinstance(layer, Dense)]
