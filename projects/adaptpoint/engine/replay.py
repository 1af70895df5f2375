"""Replays a training step as a CUDA graph, which the host launches in one call."""

import random
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..batch import Batch
from ..errors import require
from ..models.method import Log
from ..ops.backends import kernels_in_use
from .optim import NetworkOptimWrapper, each_wrapper

_WARM_UP_STEPS = 3  # in which kernels compile and check themselves, and optimisers make their state
_OPTION = "train_cfg.cuda_graph"
_KNOWN_PACKAGES = {"adaptpoint", "torch", "mmengine", "mmcv"}


def replayed_step(trainer: nn.Module, runner: Any, wanted: bool | str) -> "ReplayedStep | None":
    """What takes a run's steps in the trainer's place, if anything does.

    Args:
        trainer: The run's method, or else its model.
        runner: One whose optimisers are built.
        wanted: True refuses a run that cannot be replayed. "auto" replays those known to suit.
    """
    require(wanted in (True, False, "auto"), f"{_OPTION} is True, False or auto, not {wanted!r}")
    if not wanted:
        return None
    obstacle, insists = _obstacle(trainer, runner), wanted != "auto"
    if insists:
        require(not obstacle, f"{_OPTION} {obstacle}")
    elif obstacle or not _is_known_to_suit(trainer, runner):
        return None
    return ReplayedStep(trainer, runner.optim_wrapper, insists)


def _obstacle(trainer: nn.Module, runner: Any) -> str | None:
    if runner.distributed:
        return "serves one process only"
    if not all(parameter.is_cuda for parameter in trainer.parameters()):
        return "needs a GPU"
    if any(wrapper._accumulative_counts > 1 for wrapper in each_wrapper(runner.optim_wrapper)):
        return "cannot accumulate gradients"
    if not all(group.get("fused") and "betas" in group for group in _groups(runner.optim_wrapper)):
        return "needs a fused Adam, AdamW or MuonAdamW for every network"
    return None


def _is_known_to_suit(trainer: nn.Module, runner: Any) -> bool:
    """Code from elsewhere may keep state on the host, which a graph would freeze unnoticed."""
    wrappers = each_wrapper(runner.optim_wrapper)
    parts = [*trainer.modules(), *runner.hooks, *(wrapper.optimizer for wrapper in wrappers)]
    for module in trainer.modules():
        parts += _transforms_among(vars(module).values())
    return (
        torch.version.cuda is not None
        and not runner.cfg.get("compile")
        and kernels_in_use(next(trainer.parameters()).device) == "Triton"
        and all(type(wrapper) is NetworkOptimWrapper for wrapper in wrappers)
        and all(type(part).__module__.partition(".")[0] in _KNOWN_PACKAGES for part in parts)
    )


def _transforms_among(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        for step in value.transforms if isinstance(value, Compose) else ():
            yield step
            yield from _transforms_among([step, *getattr(step, "__dict__", {}).values()])


def _groups(optim_wrapper: Any) -> list[dict[str, Any]]:
    wrappers = each_wrapper(optim_wrapper)
    return [group for wrapper in wrappers for group in wrapper.optimizer.param_groups]


class ReplayedStep:
    """Takes a trainer's steps: a few as usual, and then by replaying the next one's graph.

    A graph fixes every argument but the values in the device's tensors. So the batch and the
    rates are copied into tensors that stay, and a step that needs the host is never captured.

    Args:
        trainer: A method or a model on a GPU, with `train_step`.
        optim_wrapper: Its optimisers, which must be fused and update at every step.
        insists: Whether a step that needs the host is refused. Otherwise it is taken as usual.
    """

    def __init__(self, trainer: Any, optim_wrapper: Any, insists: bool = True) -> None:
        self.trainer, self.optim_wrapper, self.insists = trainer, optim_wrapper, insists
        self.device = next(trainer.parameters()).device
        self.groups = _groups(optim_wrapper)
        self.rates = [torch.zeros((), device=self.device) for _ in self.groups]
        self.norms = [module for module in trainer.modules() if isinstance(module, _BatchNorm)]
        self.needs_the_host = False
        self.circumstances: Any = None
        self.steps_under_them = 0
        self.forget()

    def forget(self) -> None:
        """Free the graph's memory, and capture anew at the next step."""
        self.replay: Callable[[], None] | None = None
        self.inputs: Batch = {}
        self.outputs: Log = {}

    def __call__(self, data: Batch) -> Log:
        """One step on a loader's batch."""
        if self.needs_the_host:
            return self.trainer.train_step(data, self.optim_wrapper)
        if (circumstances := self._circumstances(data)) != self.circumstances:
            self.forget()
            self.circumstances, self.steps_under_them = circumstances, 0
        self._copy_in(data)
        self.steps_under_them += 1
        if self.steps_under_them <= _WARM_UP_STEPS:
            self._warm_up(may_wait=self.steps_under_them < _WARM_UP_STEPS)
        else:
            self.replay = self.replay or _captured(self._step)
            self.replay()
        return {name: value.clone() for name, value in self.outputs.items()}

    def _warm_up(self, may_wait: bool) -> None:
        before = _host_random_state()
        watching: AbstractContextManager[list[str]]
        watching = nullcontext([]) if may_wait else _noting_waits()
        with _on_a_side_stream(), watching as waits:
            self._step()
        if _host_random_state() != before:
            self._give_up(
                "would repeat one random choice for ever, since a transform makes it on the host, "
                "as RandomApply, PointCutMix and PointMixup do"
            )
        elif waits:
            self._give_up(f"cannot capture a step that waits for the GPU, as at {waits[0]}")

    def _give_up(self, reason: str) -> None:
        require(not self.insists, f"{_OPTION} {reason}")
        self.needs_the_host = True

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
        with self._rates_as_tensors():
            self.outputs = self.trainer.train_step(self.inputs, self.optim_wrapper)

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
def _noting_waits() -> Iterator[list[str]]:
    """After the block, the list names each place at which the host waited for the GPU."""
    places: list[str] = []
    usual = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield places
        finally:
            torch.cuda.set_sync_debug_mode(usual)
    waits = (each for each in caught if "synchronizing CUDA operation" in str(each.message))
    places += [f"{each.filename}:{each.lineno}" for each in waits]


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
    # A loader's thread may pin memory meanwhile.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        step()
    return graph.replay
