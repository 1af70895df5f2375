"""Loads the weights of published checkpoints into our networks."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ...errors import InputError, require
from .layouts import LAYOUTS, Layout

_SHOWN = 5


def load_published(model: Any, weights: Mapping[str, Tensor], origin: str) -> Layout:
    """Load into a task model by whichever layout fits, and return that.

    Nothing may be left over.
    """
    family = type(model.backbone).__name__
    require(family in LAYOUTS, f"no published checkpoint layout is known for {family}")
    own = model.state_dict()
    attempts = [(layout, *_translate(layout, weights, own)) for layout in LAYOUTS[family]]
    layout, translated, faults = min(
        attempts, key=lambda attempt: sum(map(len, attempt[2].values()))
    )
    if any(faults.values()):
        listed = (
            f"{len(keys)} {kind} ({', '.join(keys[:_SHOWN])}{', ...' * (len(keys) > _SHOWN)})"
            for kind, keys in faults.items()
            if keys
        )
        raise InputError(
            f"{origin}: does not fit this config's {family}. Keys: {'; '.join(listed)}"
        )
    own.update(translated)
    model.load_state_dict(own)
    return layout


def _translate(
    layout: Layout, weights: Mapping[str, Tensor], own: Mapping[str, Tensor]
) -> tuple[dict[str, Tensor], dict[str, list[str]]]:
    translated: dict[str, Tensor] = {}
    left_over, misshapen, conflicting = [], [], []
    for key, values in weights.items():
        module, _, leaf = key.removeprefix("module.").rpartition(".")
        matches = ((rule, re.fullmatch(rule.pattern, module)) for rule in layout.rules)
        rule, match = next(((rule, match) for rule, match in matches if match), (None, None))
        if rule and rule.target is None:
            continue
        name = (
            f"{rule.target.format(*match.groups())}.{leaf}"
            if rule and rule.target and match
            else ""
        )
        if name not in own:
            left_over.append(key)
            continue
        values = values.flatten(1) if values.dim() > 2 else values  # a 1 × 1 convolution
        if values.shape != own[name].shape:
            misshapen.append(f"{key} is {tuple(values.shape)}, not {tuple(own[name].shape)}")
        elif rule and rule.reorder and values.dim() == 2:
            values = rule.reorder(values)
        if name in translated and not torch.equal(values, translated[name]):
            conflicting.append(key)
        translated[name] = values
    wanted = (name for name in own if name.startswith("backbone.") or not layout.backbone_only)
    missing = [
        name for name in wanted if name not in translated and not name.endswith("batches_tracked")
    ]
    faults = {"left over": left_over, "missing": missing, "misshapen": misshapen}
    return translated, faults | {"unlike their other copy": conflicting}
