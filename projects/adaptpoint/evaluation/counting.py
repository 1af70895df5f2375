"""Counts the multiply-adds that the plain form of a network would do.

They are those of matrix products, convolutions and attention. Neighbour searches, norms,
activations, pooling and interpolation count nothing, as in most papers' tables.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ..ops import backends
from .plain_forms import rule_for

_WITHOUT_PRODUCTS = (nn.Embedding, nn.EmbeddingBag, nn.LayerNorm)


def _product(left: Tensor, right: Tensor, *rest: Any) -> int:
    return left.numel() * (right.shape[-1] if right.dim() > 1 else 1)


def _attention(queries: Tensor, keys: Tensor, values: Tensor, *rest: Any) -> int:
    return queries.shape[:-1].numel() * keys.shape[-2] * (keys.shape[-1] + values.shape[-1])


# By the names of our ops, from their arguments.
_OPS: dict[str, Callable[..., int]] = {
    "linear": lambda values, weight, *rest: values.numel() * len(weight),
    "matmul": _product,
    "attention": _attention,
    "offset_attention": lambda queries, values, *rest: _attention(queries, queries, values),
    "edge_mlp_max": lambda sources, centers, index, weight, *rest: index.numel() * weight.numel(),
}


def _of_torch(name: str, arguments: Any, output: Any) -> int:
    if name in ("mm", "bmm", "mv", "dot"):
        return _product(*arguments)
    if name in ("addmm", "baddbmm", "addbmm", "addmv"):
        return _product(*arguments[1:])
    if name in ("convolution", "_convolution"):
        values, weight, is_transposed = arguments[0], arguments[1], arguments[6]
        return (values if is_transposed else output).numel() * weight.shape[1:].numel()
    return _attention(*arguments) if name.startswith("_scaled_dot_product") else 0


@dataclass
class Count:
    """What `counting` found.

    Attributes:
        by_module: The multiply-adds that each module did itself, by its dotted name.
        uncounted: Modules that ran with a weight matrix but showed no product, such as those with
            a kernel of their own.
    """

    by_module: Counter[str] = field(default_factory=Counter)
    uncounted: list[str] = field(default_factory=list)

    @property
    def total(self) -> int:
        return sum(self.by_module.values())


@dataclass
class _Call:
    name: str
    own: int = 0  # outside the submodules that it called
    is_covered: bool = False  # whether the rule of a caller stands for it
    covers: bool = False  # whether the same holds for what it calls


class _Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.count, self.calls, self.is_in_op = Count(), [_Call("")], False

    def __torch_dispatch__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        output = function(*args, **(kwargs or {}))
        if not self.is_in_op:
            self.calls[-1].own += _of_torch(function.overloadpacket.__name__, args, output)
        return output

    def wrap(self, name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        """Our ops count by their shapes, whatever their kernels do."""

        def counted(*args: Any) -> Any:
            if name in _OPS and not self.is_in_op:
                self.calls[-1].own += _OPS[name](*args)
            was_in_op, self.is_in_op = self.is_in_op, True
            try:
                return kernel(*args)
            finally:
                self.is_in_op = was_in_op

        return counted

    def watch(self, name: str, module: nn.Module, hooks: ExitStack) -> None:
        rule = rule_for(module)

        def enter(*_: Any) -> None:
            is_covered = self.calls[-1].covers
            covers = is_covered or (rule is not None and rule.with_submodules)
            self.calls.append(_Call(name, 0, is_covered, covers))

        def leave(_: Any, args: Any, kwargs: Any, output: Any) -> None:
            call = self.calls[-1]
            own = call.own if rule is None else rule.count(module, *args, **kwargs)
            self.calls.pop()  # only now, so that the rule's own arithmetic is not counted
            if call.is_covered:
                return
            self.count.by_module[name] += own
            if not (own or rule or name in self.count.uncounted) and _has_matrix(module):
                self.count.uncounted.append(name)

        hooks.enter_context(module.register_forward_pre_hook(enter))
        hooks.enter_context(module.register_forward_hook(leave, with_kwargs=True))


def _has_matrix(module: nn.Module) -> bool:
    own = module.named_parameters(recurse=False)
    return not isinstance(module, _WITHOUT_PRODUCTS) and any(
        values.dim() > 1 and ("weight" in name or "kernel" in name) for name, values in own
    )


class _Unfused(TorchFunctionMode):
    """Under any such mode, torch's transformer layers leave their one fused call alone."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return function(*args, **(kwargs or {}))


@contextmanager
def counting(network: nn.Module) -> Iterator[Count]:
    """Count what a network in evaluation mode does in the block. The count is whole after it."""
    counter = _Counter()
    with ExitStack() as stack:
        for name, module in network.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
                counter.watch(name, module, stack)
        backends.WRAPPERS.append(counter.wrap)
        stack.callback(backends.WRAPPERS.pop)
        with torch.no_grad(), _Unfused(), counter:
            yield counter.count
    counter.count.by_module[""] += counter.calls[0].own
