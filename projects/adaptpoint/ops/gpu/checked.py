"""The Triton back end as the fronts see it: a kernel serves only once it has passed its trial.

Each compiled variant of an op is run on a small input, on the device that wants it, forward and
backward, and compared with its plain twin on the CPU. An op that fails to compile or to agree is
reported once, and takes its plain form on that device from then on.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import gpu, plain
from ..precision import without_autocast
from .trials import TRIALS


class CheckedOp:
    """Called like the op `name` of any back end."""

    def __init__(self, name: str, twin: Callable[..., Any] | None = None) -> None:
        self.name, self.trial = name, TRIALS[name]
        self.kernel, self.plain = getattr(gpu, name), getattr(plain, name)
        self.twin = twin or self.plain
        self.passed: set[tuple[torch.device, tuple[Any, ...]]] = set()
        self.failed_on: set[torch.device] = set()

    def __call__(self, *arguments: Any) -> Any:
        if _needs_repeatable_gradient(arguments) or not self._is_sound(arguments):
            return self.plain(*arguments)
        return self.kernel(*arguments)

    def _is_sound(self, arguments: tuple[Any, ...]) -> bool:
        device, variant = arguments[0].device, self.trial.variant(*arguments)
        if device in self.failed_on:
            return False
        if (device, variant) in self.passed:
            return True
        try:
            self._compare(device, variant)
        except torch.cuda.OutOfMemoryError:  # says nothing about the kernel
            raise
        except Exception as error:
            self.failed_on.add(device)
            cause = str(error).strip().rpartition("\n")[2]  # Triton first quotes the source
            warnings.warn(
                f"{self.name} takes its slower torch form on {device}, since its Triton kernel "
                f"failed a check. {type(error).__name__}: {cause}",
                stacklevel=1,
            )
            return False
        self.passed.add((device, variant))
        return True

    def _compare(self, device: torch.device, variant: tuple[Any, ...]) -> None:
        # Under activation checkpointing, the caller's hooks would count the trial's tensors too.
        unhooked = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved)
        with torch.inference_mode(False), torch.enable_grad(), unhooked:
            # A generator of its own leaves the run's random numbers as they would have been.
            arguments = self.trial.arguments(torch.Generator().manual_seed(0), *variant)
            found = _results(self.kernel, arguments, device)
            with without_autocast(arguments[0]):
                expected = _results(self.twin, arguments, torch.device("cpu"))
        for ours, twins in zip(found, expected, strict=True):
            allowed = self.trial.tolerance * twins.abs().max() if twins.is_floating_point() else 0
            error = (ours - twins).abs().max()
            if not error <= allowed:
                raise ArithmeticError(f"a result is {float(error):.3g} from its plain twin's")


def _needs_repeatable_gradient(arguments: tuple[Any, ...]) -> bool:
    """The kernels sum gradients atomically, in whatever order the GPU happens to take."""
    if not (torch.are_deterministic_algorithms_enabled() and torch.is_grad_enabled()):
        return False
    return any(isinstance(value, Tensor) and value.requires_grad for value in arguments)


def _results(
    op: Callable[..., Any], arguments: tuple[Any, ...], device: torch.device
) -> list[Tensor]:
    """The op's outputs, its inputs' gradients and its inputs as it left them, on the CPU."""
    placed = [
        value.to(device, copy=True) if isinstance(value, Tensor) else value for value in arguments
    ]
    outputs = op(*placed)
    outputs = [outputs] if isinstance(outputs, Tensor) else list(outputs)
    inputs = [value for value in placed if isinstance(value, Tensor) and value.requires_grad]
    if inputs:
        total = sum((output * _varied_like(output)).sum() for output in outputs)
        outputs += torch.autograd.grad(total, inputs)  # type: ignore[arg-type]
    outputs += [value for value in placed if isinstance(value, Tensor)]
    return [output.detach().cpu() for output in outputs]


def _varied_like(output: Tensor) -> Tensor:
    return (torch.arange(output.numel(), device=output.device) % 7 - 3).view(output.shape)


def _knn_by_differences(points: Tensor, queries: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Unlike the plain form's product, this keeps exact ties, which the trial is full of."""
    ranked = (queries[:, :, None] - points[:, None]).square().sum(3).sort(stable=True)
    return ranked.values[..., :k], ranked.indices[..., :k]


farthest_point_sample = CheckedOp("farthest_point_sample")
ball_query = CheckedOp("ball_query")
knn = CheckedOp("knn")
feature_knn = CheckedOp("feature_knn", twin=_knn_by_differences)
neighbor_max = CheckedOp("neighbor_max")
neighbor_sum = CheckedOp("neighbor_sum")
edge_mlp_max = CheckedOp("edge_mlp_max")
edge_moments = CheckedOp("edge_moments")
norm_affine = CheckedOp("norm_affine")
power_iteration = CheckedOp("power_iteration")
