"""Draws where a classifier puts clean clouds, and where corruption moves them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import torch
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from torch import Tensor

from ..progress import printable
from .clouds import DARK
from .tsne import tsne

_COLUMNS = 4


class Embedded(NamedTuple):
    """One split's n clouds."""

    features: Tensor  # (n, C)
    is_right: Tensor  # (n,): whether the model names the class


def draw_features(splits: Mapping[str, Embedded], labels: Tensor, classes: Sequence[str]) -> Figure:
    """A panel for each split of the same clouds, all on one map. The first is the clean one.

    Args:
        splits: By their titles.
        labels: (n,) indices into `classes`.
        classes: Their names.
    """
    places = tsne(torch.cat([split.features for split in splits.values()])).numpy()
    places = places.reshape(len(splits), len(labels), 2)
    present, numbers = labels.unique(return_inverse=True)
    palette = _palette(len(present))
    columns, rows = min(len(splits), _COLUMNS), math.ceil(len(splits) / _COLUMNS)
    legend_columns = math.ceil((len(present) + 2) / (14 * rows))
    size = 3.1 * columns + 1.6 * legend_columns, 3.2 * rows + 0.4
    figure = Figure(size, dpi=110, layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True).ravel()
    for axes, place, (title, split) in zip(grid, places, splits.items(), strict=False):
        _draw_split(axes, places[0], place, palette[numbers], split.is_right.numpy())
        share = split.is_right.float().mean()
        axes.set_title(f"{printable(title)}: {share:.0%} right", fontsize=10, parse_math=False)
    for spare in grid[len(splits) :]:
        spare.set_axis_off()

    keys = [Line2D([], [], color=color, marker="o", linestyle="") for color in palette]
    keys += [
        Line2D([], [], color=DARK, marker="x", linestyle=""),
        Line2D([], [], color=DARK, lw=0.6),
    ]
    names = [*(printable(classes[label]) for label in present), "wrong", "from clean"]
    legend = figure.legend(
        keys, names, loc="outside right center", frameon=False, ncols=legend_columns
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.supxlabel(
        f"One t-SNE map of {len(labels)} test clouds in every panel. "
        "It keeps neighbours, not distances.",
        fontsize=9,
    )
    return figure


def _palette(count: int) -> Any:
    """(count, 3), up to 40."""
    maps: list[Any] = [matplotlib.colormaps[name] for name in ("tab20", "tab20b")]
    return np.array([*maps[0].colors[::2], *maps[0].colors[1::2], *maps[1].colors])[:count]


def _draw_split(axes: Any, clean: Any, moved: Any, colors: Any, is_right: Any) -> None:
    paths = LineCollection(list(np.stack([clean, moved], 1)), colors=colors, lw=0.6, alpha=0.35)
    axes.add_collection(paths)
    axes.scatter(*clean.T, s=34, c=colors, alpha=0.16, linewidths=0)
    axes.scatter(*moved[is_right].T, s=13, c=colors[is_right], linewidths=0, zorder=3)
    axes.scatter(*moved[~is_right].T, s=24, c=colors[~is_right], marker="x", zorder=4)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_color("#d5d9de")
