"""Replays a training step as a CUDA graph, which the host launches in one call."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..batch import Batch
from ..errors import require
from ..models.method import Log
from .optim import each_wrapper

_WARM_UP_STEPS = 3  # in which kernels compile and check themselves, and optimisers make their state
_OPTION = "train_cfg.cuda_graph"


class ReplayedStep:
    """Takes a trainer's steps: a few as usual, and then by replaying the next one's graph.

    A graph fixes every argument but the values in the device's tensors. So the batch and the
    rates are copied into tensors that stay, and a step that draws on the host is refused.

    Args:
        trainer: A method or a model on a GPU, with `train_step`.
        optim_wrapper: Its optimisers, which must be fused and update at every step.
    """

    def __init__(self, trainer: nn.Module, optim_wrapper: Any) -> None:
        self.trainer, self.optim_wrapper = trainer, optim_wrapper
        self.device = next(trainer.parameters()).device
        require(self.device.type == "cuda", f"{_OPTION} needs a GPU")
        wrappers = each_wrapper(optim_wrapper)
        require(
            all(wrapper._accumulative_counts == 1 for wrapper in wrappers),
            f"{_OPTION} cannot accumulate gradients",
        )
        self.groups = [group for wrapper in wrappers for group in wrapper.optimizer.param_groups]
        require(
            all(group.get("fused") and "betas" in group for group in self.groups),
            f"{_OPTION} needs a fused Adam, AdamW or MuonAdamW for every network",
        )
        self.rates = [torch.zeros((), device=self.device) for _ in self.groups]
        self.norms = [module for module in trainer.modules() if isinstance(module, _BatchNorm)]
        self.steps_taken = 0
        self.forget()

    def forget(self) -> None:
        """Capture anew at the next step, since hooks may have changed the networks."""
        self.replay: Callable[[], None] | None = None
        self.captured_under: Any = None
        self.inputs: Batch = {}
        self.outputs: Log = {}

    def __call__(self, data: Batch) -> Log:
        """One step on a loader's batch."""
        if (circumstances := self._circumstances(data)) != self.captured_under:
            self.forget()
            self.captured_under = circumstances
        self._copy_in(data)
        self.steps_taken += 1
        if self.steps_taken <= _WARM_UP_STEPS:
            with _on_a_side_stream():
                self._step()
        else:
            self.replay = self.replay or _captured(self._step)
            self.replay()
        return {name: value.clone() for name, value in self.outputs.items()}

    def _circumstances(self, data: Batch) -> Any:
        """What a graph would hold fixed, and yet may change within an epoch."""
        batch = {
            key: (values.shape, values.dtype) if isinstance(values, Tensor) else values
            for key, values in data.items()
        }
        settings = [(group["betas"], group["weight_decay"]) for group in self.groups]
        return batch, settings, [norm.momentum for norm in self.norms]

    def _copy_in(self, data: Batch) -> None:
        for key, values in data.items():
            if not isinstance(values, Tensor):
                self.inputs[key] = values
                continue
            if key not in self.inputs:
                self.inputs[key] = torch.empty_like(values, device=self.device)
            self.inputs[key].copy_(values, non_blocking=True)
        for rate, group in zip(self.rates, self.groups, strict=True):
            rate.fill_(group["lr"])

    def _step(self) -> None:
        before = _host_random_state()
        with self._rates_as_tensors():
            self.outputs = self.trainer.train_step(self.inputs, self.optim_wrapper)  # type: ignore[operator]
        require(
            _host_random_state() == before,
            f"{_OPTION} would repeat one random choice for ever, since a transform makes it on the "
            "host, as RandomApply, PointCutMix and PointMixup do",
        )

    @contextmanager
    def _rates_as_tensors(self) -> Iterator[None]:
        """Schedules, logs and checkpoints go on seeing plain numbers."""
        usual = [{key: group[key] for key in ("lr", "capturable")} for group in self.groups]
        for group, rate in zip(self.groups, self.rates, strict=True):
            group.update(lr=rate, capturable=True)
        try:
            yield
        finally:
            for group, settings in zip(self.groups, usual, strict=True):
                group.update(settings)


def _host_random_state() -> Any:
    _, numpy_key, numpy_place, *_ = np.random.get_state()
    torch_state = torch.get_rng_state().numpy().tobytes()
    return torch_state, random.getstate(), np.asarray(numpy_key).tobytes(), numpy_place


@contextmanager
def _on_a_side_stream() -> Iterator[None]:
    """As torch asks of the steps before a capture."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        yield
    torch.cuda.current_stream().wait_stream(side)


def _captured(step: Callable[[], None]) -> Callable[[], None]:
    """Record the step without running it."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay
