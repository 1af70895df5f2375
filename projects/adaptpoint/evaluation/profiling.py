"""What a model costs: parameters, multiply-adds, time and memory."""

import time
from collections.abc import Callable, Iterable
from statistics import median
from typing import Any

import torch
from torch import Tensor, nn
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from ..batch import Batch, select_clouds
from ..models import TaskModel
from ..ops.backends import kernels_in_use
from ..progress import printable
from .counting import counting

Profile = dict[str, Any]

_FEWEST_RUNS, _MOST_RUNS, _SECONDS = 3, 50, 1  # of the timing


@torch.no_grad()
def measure_costs(model: TaskModel, data: Batch) -> Profile:
    """The costs of a model in evaluation mode, on a batch as a test loader gives it."""
    device = model.data_preprocessor.device
    one = select_clouds(next(model.data_preprocessor.test_batches(data)), slice(1))
    model.test_step(data)  # compiles the kernels, and gives lazy modules their weights
    with counting(model) as count:
        model.logits(one)
    stored = [*model.parameters(), *model.buffers()]
    parts = {
        name: {
            "parameters": _parameters(part),
            "multiply_adds": sum(
                own for key, own in count.by_module.items() if key.partition(".")[0] == name
            ),
        }
        for name, part in model.named_children()
        if _parameters(part)
    }
    return {
        "points": data["points"].shape[1],
        "network_points": one["points"].shape[1],
        "batch_size": len(data["points"]),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "threads": torch.get_num_threads(),
        "kernels": kernels_in_use(device),
        "parameters": _parameters(model),
        "multiply_adds": count.total,
        "parts": parts,
        "uncounted": count.uncounted,
        **_latencies(model, data),
        "weight_bytes": sum(values.numel() * values.element_size() for values in stored),
        "peak_memory_bytes": peak_bytes(lambda: model.test_step(data), [*stored, *data.values()]),
    }


def _parameters(module: nn.Module) -> int:
    return sum(values.numel() for values in module.parameters())


def _latencies(model: TaskModel, data: Batch) -> Profile:
    """Both come from the same runs, so a busy machine cannot make the part exceed the whole."""
    device = model.data_preprocessor.device
    whole: list[float] = []
    network: list[float] = []
    while len(whole) < _FEWEST_RUNS or (len(whole) < _MOST_RUNS and sum(whole) < _SECONDS):
        start = _now(device)
        batches = list(model.data_preprocessor.test_batches(data))
        prepared = _now(device)
        for batch in batches:
            model.predict(batch)
        end = _now(device)
        whole.append(end - start)
        network.append(end - prepared)
    return {"latency_ms": 1000 * median(whole), "network_latency_ms": 1000 * median(network)}


def _now(device: torch.device) -> float:
    """In seconds, once the device has done its work."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


class _Tally(TorchDispatchMode):
    """Follows the memory of every tensor that an operation returns, until it is freed."""

    def __init__(self, given: Iterable[Any]) -> None:
        super().__init__()
        self.sizes = {StorageWeakRef(storage): 0 for storage in _storages(given)}
        self.peak = 0

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        output = function(*args, **(kwargs or {}))
        self.sizes = {held: size for held, size in self.sizes.items() if not held.expired()}
        for storage in _storages(tree_flatten(output)[0]):
            self.sizes.setdefault(StorageWeakRef(storage), storage.nbytes())
        self.peak = max(self.peak, sum(self.sizes.values()))
        return output


def _storages(values: Iterable[Any]) -> list[Any]:
    tensors = (value for value in values if isinstance(value, Tensor))
    return [tensor.untyped_storage() for tensor in tensors if tensor.layout == torch.strided]


def peak_bytes(run: Callable[[], Any], given: Iterable[Any] = ()) -> int:
    """The most memory that the tensors of a call hold at once, but for the `given` ones."""
    tally = _Tally(given)
    with tally:
        run()
    return tally.peak


def format_profile(costs: Profile) -> str:
    """`apis.profile`'s answer for people."""
    parts = costs["parts"] if len(costs["parts"]) > 1 else {}

    def with_parts(key: str, spell: Callable[[int], str]) -> str:
        shares = ", ".join(f"{name} {spell(part[key])}" for name, part in parts.items())
        return spell(costs[key]) + (f" ({shares})" if shares else "")

    fed = costs["network_points"]
    resampled = f", of which the network gets {fed:,}" if fed != costs["points"] else ""
    threads = f", {costs['threads']} thread{'s' if costs['threads'] > 1 else ''}"
    device = f"CPU{threads}" if costs["device"] == "cpu" else costs["device"]
    lines = [
        f"{printable(costs['config'])}, on clouds of {costs['points']:,} points{resampled}",
        f"Parameters     {with_parts('parameters', '{:,}'.format)}",
        f"Multiply-adds  {with_parts('multiply_adds', _rounded)} a cloud, in the plain form",
        f"Latency        {costs['latency_ms']:,.1f} ms for a batch of {costs['batch_size']} "
        f"({costs['network_latency_ms']:,.1f} ms without preprocessing)",
        f"Peak memory    {costs['peak_memory_bytes'] / 2**20:,.1f} MiB of tensors for that batch, "
        f"beside {costs['weight_bytes'] / 2**20:,.1f} MiB of weights",
        f"Device: {device}. Kernels: {costs['kernels']}",
    ]
    if uncounted := costs["uncounted"]:
        more = f" and {len(uncounted) - 1} more" if len(uncounted) > 1 else ""
        lines.append(
            f"The multiply-adds lack those of {uncounted[0]}{more}: give it a `plain_form`"
        )
    return "\n".join(lines)


def _rounded(count: int) -> str:
    return f"{count / 1e9:,.2f} G" if count >= 1e8 else f"{count / 1e6:.2f} M"
