"""Applies a layout's rules, and checks that everything fits."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...errors import InputError, require
from .rules import Layout, Reshape, Rule

_KEYS_SHOWN = 5


class _Translation(NamedTuple):
    layout: Layout
    weights: dict[str, Tensor]  # by our names
    faults: dict[str, list[str]]  # the keys with each kind of fault

    def fault_count(self) -> int:
        return sum(map(len, self.faults.values()))


def load_published(model: Any, weights: Mapping[str, Tensor], origin: str) -> Layout:
    """Load a task model by whichever of its network's layouts fits, and return that one."""
    network = getattr(model, "backbone", model)
    layouts, name = network.published_layouts(), type(network).__name__
    require(layouts, f"no published checkpoint layout is known for {name}")
    return load_by_layout(model, weights, layouts, f"{origin}: does not fit this config's {name}")


def load_by_layout(
    network: nn.Module, weights: Mapping[str, Tensor], layouts: Sequence[Layout], complaint: str
) -> Layout:
    """Load published weights, with nothing left over or missing.

    Args:
        network: Takes the weights.
        weights: The published state dict.
        layouts: Those to try.
        complaint: Starts the error if none fits. The closest one's faults follow.

    Returns:
        The layout that fits.
    """
    state = network.state_dict()
    best = min(
        (_translate(layout, weights, state) for layout in layouts), key=_Translation.fault_count
    )
    if best.fault_count():
        faults = (_summary(kind, keys) for kind, keys in best.faults.items() if keys)
        raise InputError(f"{complaint}. Keys: {'; '.join(faults)}")
    state.update(best.weights)
    network.load_state_dict(state)
    return best.layout


def _summary(kind: str, keys: list[str]) -> str:
    shown = keys if len(keys) <= _KEYS_SHOWN else [*keys[:_KEYS_SHOWN], "..."]
    return f"{len(keys)} {kind} ({', '.join(shown)})"


def _translate(
    layout: Layout, weights: Mapping[str, Tensor], state: Mapping[str, Tensor]
) -> _Translation:
    translated: dict[str, Tensor] = {}
    left_over, misshapen, conflicting = [], [], []
    for key, published in weights.items():
        name, reshape = _our_name(layout.rules, key.removeprefix("module."))
        if name is None:
            continue
        if name not in state:
            left_over.append(key)
            continue
        values = _in_shape(published, reshape, state[name].shape)
        if values is None:
            misshapen.append(f"{key} is {tuple(published.shape)}, not {tuple(state[name].shape)}")
            values = state[name]
        elif name in translated and not torch.equal(values, translated[name]):
            conflicting.append(key)
        translated[name] = values
    wanted = [name for name in state if not name.endswith("batches_tracked")]
    if layout.backbone_only:
        wanted = [name for name in wanted if name.startswith("backbone.")]
    faults = {
        "left over": left_over,
        "missing": [name for name in wanted if name not in translated],
        "misshapen": misshapen,
        "unlike their other copy": conflicting,
    }
    return _Translation(layout, translated, faults)


def _our_name(rules: Sequence[Rule], key: str) -> tuple[str | None, Reshape | None]:
    """The name is None for a key that is discarded, and empty for one that no rule matches."""
    module, _, leaf = key.rpartition(".")
    for rule in rules:
        if match := re.fullmatch(rule.pattern, key):
            suffix, reshape = "", rule.reshape
        elif match := re.fullmatch(rule.pattern, module):
            suffix, reshape = f".{leaf}", rule.reshape if leaf == "weight" else None
        else:
            continue
        if rule.target is None:
            return None, None
        return rule.target.format(*match.groups()) + suffix, reshape
    return "", None


def _in_shape(values: Tensor, reshape: Reshape | None, shape: torch.Size) -> Tensor | None:
    """The tensor in our form, or None if it does not fit."""
    if reshape is not None:
        if values.dim() > 2 and values.shape[2:].numel() == 1:
            values = values.flatten(1)
        try:
            values = reshape(values)
        except (RuntimeError, IndexError):
            return None
    fits = list(values.squeeze().shape) == [size for size in shape if size != 1]
    return values.reshape(shape) if fits else None
