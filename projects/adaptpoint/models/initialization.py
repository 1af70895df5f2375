"""How weights start: the published recipes' draws, and mmengine's `init_cfg`."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mmengine.model import BaseModule, PretrainedInit
from mmengine.registry import WEIGHT_INITIALIZERS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..errors import require
from ..io.files import PathLike
from ..io.weights import read_weights

InitConfig = dict[str, Any] | list[dict[str, Any]] | None

_DRAWS: dict[str, Callable[[Tensor], Tensor]] = {
    "kaiming_backbone": nn.init.kaiming_normal_,
    "kaiming_normal": nn.init.kaiming_normal_,
    "xavier_normal": nn.init.xavier_normal_,
    "xavier_uniform": nn.init.xavier_uniform_,
}


def apply_recipe(model: Any, init: str | None, norm_eps: float | None) -> None:
    """Give a task model a published recipe's departures from torch's defaults.

    Args:
        model: Has a `backbone`.
        init: How every linear map and convolution is drawn anew, with zero biases and unit norm
            scales: "kaiming_normal", "xavier_normal", "xavier_uniform", or "kaiming_backbone",
            which leaves the head alone. None keeps what the layers drew.
        norm_eps: The ε of every batch norm. None keeps each one's.
    """
    if init is not None:
        require(init in _DRAWS, f"init must be one of {', '.join(_DRAWS)}, not {init!r}")
        _redraw(model.backbone if init == "kaiming_backbone" else model, _DRAWS[init])
    if norm_eps is not None:
        for module in model.modules():
            if isinstance(module, _BatchNorm):
                module.eps = norm_eps


def _redraw(network: nn.Module, draw: Callable[[Tensor], Tensor]) -> None:
    for module in network.modules():
        if isinstance(module, _BatchNorm) and module.affine:
            nn.init.ones_(module.weight)
        elif isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
            draw(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)


class Initializable(BaseModule):
    """mmengine's `BaseModule`, whose `Pretrained` files, and those of every module inside it, are
    read as data only."""

    def init_weights(self) -> None:
        """Apply every `init_cfg`, once. `Pretrained` files come last, the outermost last of all."""
        if self.is_init:
            return
        configured = [(module, module.init_cfg) for module in _configured_modules(self)]
        files = []
        try:
            for module, init_cfg in configured:
                pretrained, drawn = _split_pretrained(init_cfg)
                files += [(module, entry) for entry in pretrained]
                if pretrained:  # mmengine would unpickle whatever they hold
                    module.init_cfg = drawn or None
            super().init_weights()
        finally:
            for module, init_cfg in configured:
                module.init_cfg = init_cfg
        for module, entry in files:
            require("checkpoint" in entry, "a Pretrained init_cfg needs a `checkpoint`")
            load_pretrained(module, entry["checkpoint"], entry.get("prefix"))

    def _dump_init_info(self) -> None:
        """mmengine's version logs every tensor."""


def pretrained_files(model: nn.Module) -> list[PathLike]:
    """Those that any `init_cfg` in the model names."""
    configs = (getattr(module, "init_cfg", None) or [] for module in model.modules())
    return [entry["checkpoint"] for config in configs for entry in _split_pretrained(config)[0]]


def _configured_modules(module: nn.Module) -> Iterator[Any]:
    """Those whose `init_cfg` is yet to be applied, children first."""
    if getattr(module, "is_init", False):
        return
    for child in module.children():
        yield from _configured_modules(child)
    if getattr(module, "init_cfg", None):
        yield module


def _split_pretrained(init_cfg: Any) -> tuple[list[Any], list[Any]]:
    """The `Pretrained` entries, and the others."""
    pretrained, drawn = [], []
    for entry in _as_list(init_cfg):
        require(
            isinstance(entry, Mapping) and "type" in entry,
            f"each entry of an init_cfg needs a type, but one is {entry!r}",
        )
        require(
            not any(map(_is_pretrained, _as_list(entry.get("override") or []))),
            "an init_cfg cannot have Pretrained in `override`; give that part an init_cfg instead",
        )
        if _is_pretrained(entry):
            pretrained.append(entry)
        else:
            drawn.append(entry)
    return pretrained, drawn


def _as_list(entries: Any) -> Sequence[Any]:
    return entries if isinstance(entries, list | tuple) else [entries]


def _is_pretrained(entry: Mapping[str, Any]) -> bool:
    kind = entry.get("type")
    initializer = WEIGHT_INITIALIZERS.get(kind) if isinstance(kind, str) else kind
    return isinstance(initializer, type) and issubclass(initializer, PretrainedInit)


def load_pretrained(module: nn.Module, path: PathLike, prefix: str | None = None) -> None:
    """Load those tensors of a file whose names and shapes fit, and warn of any that it lacks.

    Args:
        module: Takes the weights. At least one of its parameters must fit.
        path: A local checkpoint. No code in it is run.
        prefix: The module's name in the file, such as "backbone.".
    """
    found = _weights_under(read_weights(path), prefix)
    state = module.state_dict()
    fitting = {
        key: found[key] for key in state if key in found and found[key].shape == state[key].shape
    }
    name = type(module).__name__
    place = f" under the prefix {prefix!r}" if prefix else ""
    require(
        any(key in fitting for key, _ in module.named_parameters()),
        f"{path}: has no weights{place} whose names and shapes fit {name}",
    )
    lacking = [key for key in state if key not in fitting and not key.endswith("batches_tracked")]
    if lacking:
        warnings.warn(
            f"{path}: {len(lacking)} tensors of {name} are missing or have another shape, and "
            f"start afresh. The first is {lacking[0]}",
            stacklevel=1,
        )
    state.update(fitting)
    module.load_state_dict(state)


def _weights_under(weights: Mapping[str, Tensor], prefix: str | None) -> dict[str, Tensor]:
    stem = prefix.rstrip(".") + "." if prefix else ""
    # Parallel training stores a model under "module.".
    for start in ("module." + stem, stem):
        found = {key[len(start) :]: weights[key] for key in weights if key.startswith(start)}
        if found:
            break
    return found
