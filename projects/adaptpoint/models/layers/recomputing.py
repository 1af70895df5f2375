"""For layers whose edges have to exist, but need not all exist at once."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from ... import ops

# The most values in one tensor of a piece: a CPU wants them in cache, a GPU wants few launches.
_CPU_VALUES, _GPU_VALUES = 2**22, 2**26
_FAST_WIDTH = 16  # the CPU's fast product takes no narrower input


def in_pieces(
    function: Callable[..., Tensor],
    per_cloud: Sequence[Tensor],
    per_center: Sequence[Tensor],
    shared: Sequence[Tensor],
    values_per_center: int,
) -> Tensor:
    """`function(*per_cloud, *per_center, *shared)`, for a few centers at a time.

    What the function makes on the way is not kept, but made again in the backward pass.

    Args:
        function: Gives (B, M, D). It treats each center by itself, draws nothing at random, and
            reads no tensor but its arguments.
        per_cloud: (B, ...) tensors, which all of a cloud's centers read.
        per_center: (B, M, ...) tensors.
        shared: Tensors that all clouds read, such as weights.
        values_per_center: The size of the function's largest tensor, for one center.
    """
    if torch.jit.is_tracing():
        return function(*per_cloud, *per_center, *shared)
    # A network that is frozen now may no longer be so when the function runs again.
    shared = [tensor if tensor.requires_grad else tensor.detach() for tensor in shared]
    budget = _CPU_VALUES if per_center[0].is_cpu else _GPU_VALUES
    values_per_cloud = values_per_center * per_center[0].shape[1]
    clouds_at_once = max(1, budget // values_per_cloud)
    pieces_per_cloud = math.ceil(values_per_cloud / budget)
    centers_at_once = math.ceil(per_center[0].shape[1] / pieces_per_cloud)

    def run(*tensors: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return function(*tensors)
        return checkpoint(function, *tensors, use_reentrant=False, preserve_rng_state=False)

    outputs = []
    for clouds, their_centers in zip(
        _split(per_cloud, clouds_at_once, 0), _split(per_center, clouds_at_once, 0), strict=True
    ):
        pieces = _split(their_centers, centers_at_once, 1)
        outputs.append(torch.cat([run(*clouds, *centers, *shared) for centers in pieces], 1))
    return torch.cat(outputs)


def two_layers(
    values: Tensor, first: Tensor, first_bias: Tensor, second: Tensor, second_bias: Tensor
) -> Tensor:
    """Two linear maps with a ReLU between, given as tensors, as `in_pieces` needs them."""
    return ops.linear(narrow_linear(values, first, first_bias).relu(), second, second_bias)


def narrow_linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`ops.linear` for many rows of few channels, such as offsets."""
    lacking = _FAST_WIDTH - int(values.shape[-1])
    if values.is_cpu and lacking > 0:
        values, weight = F.pad(values, (0, lacking)), F.pad(weight, (0, lacking))
    return ops.linear(values, weight, bias)


def _split(tensors: Sequence[Tensor], size: int, axis: int) -> list[tuple[Tensor, ...]]:
    return list(zip(*(tensor.split(size, axis) for tensor in tensors), strict=True))
