"""Rules that say what a published checkpoint's tensors are called here."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from torch import Tensor

Reshape = Callable[[Tensor], Tensor]


class Rule(NamedTuple):
    """Renames one published tensor, or all those of one module.

    Axes of size 1 are added or dropped as needed, so a 1 × 1 convolution fits a linear map.

    Attributes:
        pattern: A regular expression for a whole key, or for a key without its last word (such as
            `.weight`), which is then kept.
        target: Our name, with `{n}` for the pattern's n-th group, from 0. None discards the tensor.
        reshape: Brings the tensor into our form. Of a module's tensors it gets only the weight,
            which for a 1 × 1 convolution is (out, in).
    """

    pattern: str
    target: str | None
    reshape: Reshape | None = None


class Layout(NamedTuple):
    """One way in which a network has been published.

    Attributes:
        name: Whose it is.
        rules: For each key, less a leading `module.`, the first that matches counts.
        backbone_only: Whether the head is left to start afresh.
    """

    name: str
    rules: list[Rule]
    backbone_only: bool = False


def first_columns_last(count: int | None = None) -> Reshape:
    """Moves a linear map's first `count` inputs, by default half of them, to the end."""
    return lambda weight: weight.roll(-(count or weight.shape[1] // 2), 1)


def dense(linear: str, norm: str, target: str, reshape: Reshape | None = None) -> list[Rule]:
    """A linear map and its norm, into the `Dense` layer `target`."""
    return [Rule(linear, f"{target}.linear", reshape), Rule(norm, f"{target}.norm")]


def pair(stem: str, target: str, reshape: Reshape | None = None) -> list[Rule]:
    """A linear map `{stem}.0` and its norm `{stem}.1`."""
    return dense(rf"{stem}\.0", rf"{stem}\.1", target, reshape)


def twice_named(number: int | str, target: str, reshape: Reshape | None = None) -> list[Rule]:
    """A pair `conv{number}` whose norm is stored again as `bn{number}`."""
    return dense(rf"conv{number}\.0", rf"(?:conv{number}\.1|bn{number})", target, reshape)


def numbered(kind: str, targets: Iterable[str], first_norm: int = 1) -> list[Rule]:
    """Linear maps `{kind}1`, `{kind}2`, … with norms from `bn{first_norm}` on."""
    return joined(
        dense(f"{kind}{n + 1}", f"bn{n + first_norm}", target) for n, target in enumerate(targets)
    )


def listed(stem: str, layer: int | str, target: str, reshape: Reshape | None = None) -> list[Rule]:
    """One layer of the lists `{stem}.mlp_convs` and `{stem}.mlp_bns`."""
    return dense(rf"{stem}\.mlp_convs\.{layer}", rf"{stem}\.mlp_bns\.{layer}", target, reshape)


def upsampling(stem: str, target: str) -> list[Rule]:
    """Two `listed` layers, into an `Upsampling`."""
    return listed(stem, 0, f"{target}.first") + listed(stem, 1, f"{target}.later.0")


def renamed(names: Mapping[str, str], target: str) -> list[Rule]:
    """Modules, given by their plain names, into the named children of `target`."""
    return [Rule(re.escape(theirs), f"{target}.{ours}") for theirs, ours in names.items()]


def under(prefix: str, rules: Iterable[Rule]) -> list[Rule]:
    """The rules, for keys that start with the regular expression `prefix`."""
    return [rule._replace(pattern=f"{prefix}(?:{rule.pattern})") for rule in rules]


def joined(groups: Iterable[list[Rule]]) -> list[Rule]:
    return [rule for group in groups for rule in group]


def each(stem: str, count: int) -> list[str]:
    """`{stem}.0`, `{stem}.1`, …"""
    return [f"{stem}.{n}" for n in range(count)]
