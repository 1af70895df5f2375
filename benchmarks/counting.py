"""What `traffic` counts for each op. It needs the pretend device to be installed.

An op reads each input and writes each output once, as if the cache served every repeat. So an
in-place update counts twice, a broadcast axis once, and a look-up at most what it returns.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from adaptpoint.apis import load_config
from adaptpoint.transforms import AppendHeight
from helpers import assembled
from pretend_cuda.aten import tensors_in
from pretend_cuda.events import Op, observing

from .plain import yardstick
from .timing import clouds

StepMaker = Callable[[Tensor], Callable[[], object]]  # from clouds on the host to a step on them

_OVERWRITING = {"copy_", "fill_", "zero_", "uniform_", "normal_", "bernoulli_", "exponential_"}
_LOOKING_UP = {"index_select", "gather", "index"}
_SUMMED_ATOMICALLY = {"d_features", "d_sources", "d_centers"}  # arguments of Triton kernels


class Count(NamedTuple):
    op: str
    place: str  # the function of ours that asked for it, or for its forward pass
    bytes: float


def _size(value: Any) -> int:
    total = 0
    for tensor in tensors_in(value):
        stored = [
            size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride
        ]
        total += torch.Size(stored).numel() * tensor.element_size()
    return total


def bytes_moved(op: Op) -> int:
    inputs, outputs = _size((op.arguments, op.options)), _size(op.result)
    if op.name.startswith("triton"):  # its outputs are among its arguments
        updated = {"features"} if op.options.get("TRANSPOSED") else _SUMMED_ATOMICALLY
        return inputs + _size([op.options.get(name) for name in updated])
    if op.name in _OVERWRITING or "out" in op.options:
        return inputs
    if op.name in _LOOKING_UP:
        return min(inputs, _size(op.arguments[1:]) + outputs) + outputs
    if op.name.startswith("_fused_adam"):  # which updates the weights and both moments
        return inputs + 3 * _size(op.arguments[0])
    if op.result is None:  # an update of a list of tensors
        return inputs + _size(op.arguments[0])
    return inputs + outputs


def _place() -> str:
    """The innermost function of the package on the stack. For an op, that is its front."""
    frame, place = sys._getframe(), "elsewhere"
    while frame := frame.f_back:  # type: ignore[assignment]
        path = Path(frame.f_code.co_filename)
        if path.parent.parent.name == "ops" or not {"projects", "plain"} & set(path.parts):
            continue
        place = f"{path.parent.name}/{path.stem}.{frame.f_code.co_name}"
        if path.parent.name != "ops" or not frame.f_code.co_name.startswith(("_", "forward")):
            break
    return place


class _PlacingGradients(TorchFunctionMode):
    """Notes on each new autograd node where it was made."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        nodes = [tensor.grad_fn for tensor in tensors_in(result)]
        while nodes:
            node = nodes.pop()
            if node is not None and "place" not in node.metadata:
                node.metadata["place"] = _place()
                nodes += [earlier for earlier, _ in node.next_functions]
        return result


def _place_of(node: Any) -> str:
    """Our own autograd functions are made out of the mode's sight, and go by their names."""
    is_ours = isinstance(node, torch.autograd.function.BackwardCFunction)
    return node.name() if is_ours else node.metadata.get("place", "backward")


def _counted(step: Callable[[], object]) -> list[Count]:
    counts = []

    def note(op: Op) -> None:
        if not op.name.startswith("empty"):  # an allocation launches nothing
            node = torch._C._current_autograd_node()
            counts.append(Count(op.name, _place_of(node) if node else _place(), bytes_moved(op)))

    with observing(note), _PlacingGradients():
        step()
    return counts


def _steps_of_yardstick() -> StepMaker:
    trainer = yardstick.Trainer("cuda")

    def step_on(xyz: Tensor) -> Callable[[], object]:
        labels = torch.zeros(len(xyz), dtype=torch.int64, device="cuda")
        return partial(trainer.step, AppendHeight()(xyz).cuda(), labels)

    return step_on


def _steps_of_config(config: str, amp: bool) -> StepMaker:
    cfg = load_config(config, amp=amp)
    for augmentation in cfg.data_preprocessor.get("augmentations", ()):
        if augmentation["type"] in ("PointCutMix", "PointMixup"):
            augmentation["probability"] = 1  # the dearer side of the coin
    trainer, optimizers = assembled(cfg, "cuda")

    def step_on(xyz: Tensor) -> Callable[[], object]:
        parts = torch.zeros(xyz.shape[:2], dtype=torch.int64)
        batch = {"points": xyz, "label": parts[:, 0]}
        if cfg.model.type == "PartSegmenter":
            batch["part"] = parts
        return partial(trainer.train_step, batch, optimizers)

    return step_on


def count_step(config: str, batch: int, points: int, amp: bool) -> list[Count]:
    """Each op of one step of a config, or of the "yardstick"."""
    step_on = _steps_of_yardstick() if config == "yardstick" else _steps_of_config(config, amp)
    step_on(clouds(2, points))()  # the kernels' checks and the optimisers' states come only once
    if config != "yardstick":
        return _counted(step_on(clouds(batch, points)))
    # It needs half a gigabyte for each cloud, but its bytes are linear in their number.
    of_two, of_four = (_counted(step_on(clouds(size, points))) for size in (2, 4))
    return [
        small._replace(bytes=small.bytes + (large.bytes - small.bytes) * (batch - 2) / 2)
        for small, large in zip(of_two, of_four, strict=True)
    ]


def totals(counts: Sequence[Count]) -> dict[str, float]:
    return {"ops": len(counts), "gigabytes": round(sum(count.bytes for count in counts) / 1e9, 2)}
