"""Builds the parts of a model, each from its config or given ready."""

import inspect
from collections.abc import Mapping
from typing import Any

from torch import nn

from ..errors import require
from ..registry import MODELS

Part = Mapping[str, Any] | nn.Module


def build_part(part: Part, **defaults: Any) -> Any:
    """A module as it is, or the registered module that a config describes.

    Args:
        part: A module or a config. The config of a `BaseModule` may have an `init_cfg` even if
            its constructor does not take one.
        defaults: Entries, `type` among them, for those that the config lacks.
    """
    if isinstance(part, nn.Module):
        return part
    require(isinstance(part, Mapping), f"a part must be a config or a module, not {part!r}")
    config = {**defaults, **part}
    if "init_cfg" not in config or "init_cfg" in _argument_names(config):
        return MODELS.build(config)
    init_cfg = config.pop("init_cfg")
    module = MODELS.build(config)
    require(hasattr(module, "init_cfg"), f"{type(module).__name__} takes no init_cfg")
    module.init_cfg = init_cfg
    return module


def accepted_by(part: Part, **offered: Any) -> dict[str, Any]:
    """Those of the `offered` arguments that the constructor of a config's type names."""
    names = _argument_names(part) if isinstance(part, Mapping) else set()
    return {name: value for name, value in offered.items() if name in names}


def _argument_names(config: Mapping[str, Any]) -> set[str]:
    kind = config.get("type")
    constructor = MODELS.get(kind) if isinstance(kind, str) else kind
    return set(inspect.signature(constructor).parameters) if callable(constructor) else set()
