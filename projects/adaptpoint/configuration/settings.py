"""A config as plain data, and as a flat dict with dotted keys."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from mmengine.config import Config
from torch import Tensor

Flat = dict[str, Any]  # such as {"model.backbone.width": 32}. A list or {} is one value.


def plain(value: Any) -> Any:
    """Tensors on the CPU inside built-in containers: all that a weights-only load accepts."""
    if isinstance(value, Tensor):
        return value.detach().cpu()
    if isinstance(value, Mapping | Config):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, tuple):
        return tuple(plain(item) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # A class becomes its registered name, and any other object a placeholder.
    return (
        value.__name__
        if isinstance(value, type)
        else f"<{getattr(value, '__name__', type(value).__name__)}>"
    )


def placeholders(value: Any) -> Iterator[str]:
    """What `plain` left in the place of objects, such as modules and functions."""
    if isinstance(value, str) and re.fullmatch(r"<+\w+>+", value):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from placeholders(item)


def flatten(settings: Mapping[str, Any] | Config) -> Flat:
    """Every setting by its dotted key."""
    flat: Flat = {}
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            flat |= {f"{key}.{inner}": item for inner, item in flatten(value).items()}
        else:
            flat[str(key)] = _copied(value)
    return flat


def _copied(value: Any) -> Any:
    """New containers around the same values, so that a later change to a config shows."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return value


def _comparable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    return plain(value.tolist() if isinstance(value, Tensor) else value)


def is_unset(key: str, value: Any) -> bool:
    """None, or no steps or hooks. A network's empty list, such as `widths`, is a choice."""
    if isinstance(value, list | tuple) and not value:
        return not key.startswith(("model.", "method.")) or key.endswith("hooks")
    return value is None


def differing(first: Flat, second: Flat) -> list[str]:
    """The keys whose values differ. A missing key is like an unset one."""

    def value(settings: Flat, key: str) -> Any:
        return None if is_unset(key, settings.get(key)) else _comparable(settings[key])

    keys = sorted(first.keys() | second.keys())
    return [key for key in keys if value(first, key) != value(second, key)]


def to_copy(first: Flat, second: Flat) -> list[str]:
    """Those keys, and networks' options that only one has: None may not be the default."""
    lone = (key for key in first.keys() ^ second.keys() if key.startswith(("model.", "method.")))
    return sorted({*differing(first, second), *lone})


def copy_settings(source: Flat, keys: Iterable[str], cfg: Any) -> None:
    """Give `cfg` the values that `source` has for `keys`, and drop those that it lacks."""
    for key in sorted(keys, key=lambda key: key in source):  # dropping comes first
        *outer, last = key.split(".")
        node = cfg
        for name in outer:
            if not isinstance(node.get(name), dict):
                node[name] = {}
            node = node[name]
        if key in source:
            node[last] = source[key]
        elif last in node:
            node.pop(last)
        _drop_if_empty(cfg, outer)


def _drop_if_empty(node: Any, path: list[str]) -> None:
    if path:
        _drop_if_empty(node[path[0]], path[1:])
        if not node[path[0]]:
            node.pop(path[0])


def is_under(key: str, *sections: str) -> bool:
    """Whether a dotted key is one of `sections`, or lies inside one."""
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def nested_dicts(value: Any) -> Iterator[Any]:
    """Every dict in a config, at any depth, outermost first."""
    if isinstance(value, dict | Config):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        yield from nested_dicts(item)


def spelled(value: Any) -> str:
    """A setting's value for people, such as `[RSMix(theta=2)]`."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, dict):
        options = (f"{key}={spelled(item)}" for key, item in value.items() if key != "type")
        return f"{value.get('type', '')}({', '.join(options)})"
    return "default" if value is None else str(value)
