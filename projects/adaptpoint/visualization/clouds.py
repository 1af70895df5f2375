"""Draws grids of clouds. No window or pyplot state is involved."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch import Tensor

from ..geometry.frames import euler_rotation
from ..progress import printable

BLUE, ORANGE, GREY, RED, DARK = "#2f6db5", "#e8842c", "#c9cfd6", "#d1323c", "#39424e"
_HEAT = matplotlib.colors.LinearSegmentedColormap.from_list(
    "heat", ["#b9c6d8", "#fed976", "#fd8d3c", "#e31a1c", "#800026"]
)
_VIEW = euler_rotation(torch.tensor([0, 0.65, 0])) @ euler_rotation(torch.tensor([-0.4, 0, 0]))


class Panel(NamedTuple):
    xyz: Tensor  # (N, 3), y up, about the size of the unit ball
    colors: Any = BLUE  # one, or (N, 3) in RGB
    title: str = ""
    anchors: Tensor | None = None
    heat: Tensor | None = None  # (N,) from 0 to 1, in place of the colours


def as_seen(xyz: Tensor) -> Any:
    """(N, 3) points as an array of right, up and towards the viewer."""
    return (xyz.detach().float().cpu() @ _VIEW).numpy()


def two_colors(which: Tensor, chosen: str, other: str = BLUE) -> Any:
    return np.array([matplotlib.colors.to_rgb(color) for color in (other, chosen)])[
        which.long().cpu().numpy()
    ]


def _hazy(colors: Any, depth: Any) -> Any:
    """The far side fades to white."""
    rgb = matplotlib.colors.to_rgb(colors) if isinstance(colors, str) else colors
    haze = 0.55 * np.clip((1 - depth) / 2, 0, 1)[:, None]
    return 1 - (1 - np.asarray(rgb)) * (1 - haze)


def _draw(axes: Any, panel: Panel, limit: float) -> None:
    x, y, depth = as_seen(panel.xyz).T
    if panel.heat is None:
        order = depth.argsort()
        colors, sizes = _hazy(panel.colors, depth)[order], 5
    else:  # hot points are drawn last and largest, or the near side would hide them
        heat = panel.heat.cpu().numpy()
        order = heat.argsort()
        colors, sizes = _HEAT(heat[order]), 7 + 12 * heat[order]
    axes.scatter(x[order], y[order], s=sizes, c=colors, linewidths=0)
    if panel.anchors is not None:
        x, y, _ = as_seen(panel.anchors).T
        axes.scatter(x, y, s=55, c=RED, edgecolors="white", linewidths=1.2)
    axes.set(
        xlim=(-limit, limit), ylim=(-limit, limit), xticks=[], yticks=[], aspect=1, frame_on=False
    )
    axes.set_title(printable(panel.title), fontsize=10, parse_math=False)


def draw_grid(rows: Sequence[tuple[str, Sequence[Panel]]]) -> Figure:
    """One labelled row of panels after another, all at one scale. The last may be short."""
    columns = max(len(panels) for _, panels in rows)
    figure = Figure((1.9 * columns + 0.4, 1.9 * len(rows) + 0.2), dpi=110, layout="constrained")
    reach = max(np.abs(as_seen(panel.xyz)[:, :2]).max() for _, row in rows for panel in row)
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for line, (label, panels) in zip(grid, rows, strict=True):
        for axes, panel in zip(line, panels, strict=False):
            _draw(axes, panel, 1.05 * reach)
        for spare in line[len(panels) :]:
            spare.set_axis_off()
        line[0].set_ylabel(printable(label), fontsize=11, parse_math=False)
    return figure


def draw_heat_maps(panels: Sequence[Panel], meaning: str) -> Figure:
    """Six panels to a row, over a colour bar that says what their `heat` means."""
    figure = draw_grid([("", panels[start : start + 6]) for start in range(0, len(panels), 6)])
    width, height = figure.get_size_inches()
    figure.set_size_inches(max(1.25 * width, 4.5), 1.25 * height + 1.3)
    scale = matplotlib.cm.ScalarMappable(cmap=_HEAT)
    bar = figure.colorbar(
        scale, ax=figure.axes, location="bottom", aspect=60, shrink=0.6, label=meaning
    )
    bar.set_ticks([0, 1], labels=["least", "most"])
    return figure


def draw_densities(clouds: dict[str, Tensor]) -> Figure:
    """Where the points of many (B, N, 3) clouds lie, from the side and from above."""
    figure = Figure((2.3 * len(clouds) + 1, 4.8), dpi=110, layout="constrained")
    grid = figure.subplots(2, len(clouds), squeeze=False)
    scale = matplotlib.colors.LogNorm(1e-5, 1e-2)
    for line, (view, up) in zip(grid, (("from the side", 1), ("from above", 2)), strict=True):
        for axes, (name, xyz) in zip(line, clouds.items(), strict=True):
            points = xyz.flatten(0, 1).numpy()
            counts, _, _ = np.histogram2d(points[:, up], points[:, 0], 64, [(-1.1, 1.1)] * 2)
            image = axes.imshow(counts / len(points), origin="lower", cmap="magma_r", norm=scale)
            axes.set(xticks=[], yticks=[], title=name if up == 1 else "")
        line[0].set_ylabel(view)
    figure.colorbar(image, ax=grid, shrink=0.7, label="share of all points")
    return figure


def as_image(figure: Figure) -> Any:
    """(H, W, 3) RGB bytes."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def draw_imitation(imitation: Any, titles: Sequence[str]) -> Figure:
    """The imitator's input with its anchors, the deformed cloud, and what the mask leaves of it."""
    anchors = imitation.deformation and imitation.deformation.anchors
    clean = [
        Panel(imitation.clean[n], BLUE, title, None if anchors is None else anchors[n])
        for n, title in enumerate(titles)
    ]
    rows = [("clean" if anchors is None else "clean, with anchors", clean)]
    if anchors is not None:
        rows.append(("deformed", [Panel(xyz) for xyz in imitation.deformed[: len(titles)]]))
    if imitation.keep is not None:
        pairs = zip(imitation.deformed[: len(titles)], imitation.keep, strict=False)
        rows.append(
            (
                "masked points in grey",
                [Panel(xyz, two_colors(keep[:, 0], ORANGE, GREY)) for xyz, keep in pairs],
            )
        )
    return draw_grid(rows)


def with_learning(figure: Figure, learning: Any) -> Figure:
    """Caption a picture of an imitator with its `Learning`, or with None, say why there is none."""
    lines = ["The checkpoint lacks the imitator's initial weights, so its learning is not measured"]
    if learning is not None:
        lines = [
            f"The model's loss on these clouds is {learning.hardness_gain:.2f} times that on the "
            "untrained imitator's",
            "Spread of its choices between clouds, untrained and now:",
            *(
                f"{name.replace('_', ' ')}: {learning.initial_spreads[name]:.3g} and {spread:.3g}"
                for name, spread in learning.spreads.items()
            ),
        ]
    width, height = figure.get_size_inches()
    figure.set_size_inches(max(width, 6.5), height + 0.2 * len(lines))
    figure.supxlabel("\n".join(lines), fontsize=10)
    return figure
