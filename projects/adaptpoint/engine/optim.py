"""Optimiser wrappers, and how they are built from a config."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from mmengine.optim import (
    DefaultOptimWrapperConstructor,
    OptimWrapper,
    OptimWrapperDict,
)
from mmengine.registry import OPTIMIZERS
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..errors import require
from ..registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS


class _Parameters(nn.Module):
    """Lets DDP follow one optimiser's parameters back from a finished loss."""

    def __init__(self, parameters: list[nn.Parameter]) -> None:
        super().__init__()
        self.held = nn.ParameterList(parameters)

    def forward(self, loss: Tensor) -> Tensor:
        return loss


@OPTIM_WRAPPERS.register_module()
class NetworkOptimWrapper(OptimWrapper):
    """Updates one network, with bfloat16 autocast on the CPU or a GPU if `amp` is set.

    It never waits for the device. In a distributed run it owns the network's DDP, so the model
    itself stays unwrapped: its keys do not change, and it may call the network any number of times
    in a step, or freeze it.

    Args:
        optimizer: The network's.
        amp: Whether its forward passes run in bfloat16.
        **options: Those of mmengine's `OptimWrapper`: `accumulative_counts` and `clip_grad`.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, amp: bool = False, **options: Any) -> None:
        super().__init__(optimizer, **options)
        self.amp = amp
        groups = optimizer.param_groups
        self.parameters = [parameter for group in groups for parameter in group["params"]]
        self.ddp: DistributedDataParallel | None = None

    def distribute(self, find_unused_parameters: bool) -> None:
        self.ddp = DistributedDataParallel(
            _Parameters(self.parameters), find_unused_parameters=find_unused_parameters
        )

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), mixed_precision(self.parameters[0].device, self.amp):
            yield

    def backward(self, loss: Tensor, **options: Any) -> None:
        if self.ddp is None:
            super().backward(loss, **options)
            return
        with nullcontext() if self.should_sync() else self.ddp.no_sync():
            super().backward(self.ddp(loss), **options)

    def scale_loss(self, loss: Tensor) -> Tensor:
        return loss if self._accumulative_counts == 1 else super().scale_loss(loss)

    def _clip_grad(self) -> None:
        # mmengine's version reads the norm back to log it.
        self.clip_func(self.parameters, **self.clip_grad_kwargs)


def mixed_precision(device: torch.device, enabled: bool) -> Any:
    return torch.autocast(device.type, torch.bfloat16) if enabled else nullcontext()


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class FusedOptimWrapperConstructor(DefaultOptimWrapperConstructor):
    """Uses torch's fused optimisers where it has them.

    With `decay_vectors=False`, biases and norms get no weight decay. That makes two parameter
    groups, where `paramwise_cfg` makes one for each tensor and so undoes the fusion.
    """

    def __call__(self, model: nn.Module) -> OptimWrapper:
        wrapper = {"type": "NetworkOptimWrapper", **self.optim_wrapper_cfg}
        decay_vectors, optimizer = wrapper.pop("decay_vectors", True), dict(self.optimizer_cfg)
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        groups: list[dict[str, Any]] = []
        if self.paramwise_cfg:
            self.add_params(groups, model)
        else:
            groups = [{"params": parameters}]
        if not decay_vectors:
            matrices = [g | {"params": [p for p in g["params"] if p.dim() > 1]} for g in groups]
            vectors = [
                g | {"params": [p for p in g["params"] if p.dim() <= 1], "weight_decay": 0}
                for g in groups
            ]
            groups = [group for group in matrices + vectors if group["params"]]
        if _can_fuse(optimizer["type"], parameters[0].device):
            optimizer.setdefault("fused", True)
        built = OPTIMIZERS.build(optimizer | {"params": groups})
        return OPTIM_WRAPPERS.build(wrapper, default_args={"optimizer": built})


def _can_fuse(kind: Any, device: torch.device) -> bool:
    optimizer = OPTIMIZERS.get(kind) if isinstance(kind, str) else kind
    devices = ("cuda", "cpu") if torch.__version__ >= "2.4" else ("cuda",)
    return (
        device.type in devices
        and optimizer is not None
        and "fused" in inspect.signature(optimizer).parameters
    )


def distribute(wrapper: Any, runner: Any) -> None:
    """In a distributed run, have each of an optimiser wrapper's networks average its gradients."""
    for single in each_wrapper(wrapper) if runner.distributed else ():
        require(
            isinstance(single, NetworkOptimWrapper),
            f"distributed training needs NetworkOptimWrapper, not {type(single).__name__}",
        )
        single.distribute(runner.cfg.get("find_unused_parameters", False))


def each_wrapper(wrapper: Any) -> list[Any]:
    return list(wrapper.values()) if isinstance(wrapper, OptimWrapperDict) else [wrapper]
