"""The report's plots, as SVG that goes straight into its page."""

import io
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..evaluation.curves import Curves, is_share
from ..evaluation.rows import Row
from ..evaluation.tables import as_html
from ..geometry.corruptions import SEVERITIES
from ..progress import printable
from .clouds import as_seen
from .glossary import DAMAGES

_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆"}
_SHADES = ("#a9c4e6", "#6495d0", "#1f5596")  # from far to near
# As a style, since the plots' own style sheet squares every line's ends on the whole page.
_DOTS = "stroke-width:6;stroke-linecap:round"


class Looks:
    """A colour and a marker for each row, the same in every plot. Forty rows are told apart."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.numbers = {row.name: number for number, row in enumerate(rows)}

    def of(self, name: str) -> dict[str, Any]:
        number = self.numbers[name]
        marker = list(_MARKERS)[(number + number // 10) % len(_MARKERS)]
        color = matplotlib.colors.to_hex(f"C{number % 10}")
        return {"color": color, "marker": marker, "markersize": 4, "linewidth": 1.5}

    def legend(self, names: Sequence[str]) -> str:
        entries = (
            f'<span><i style="color:{look["color"]}">{_MARKERS[look["marker"]]}</i> '
            f"{as_html(name)}</span>"
            for name, look in zip(names, map(self.of, names), strict=True)
        )
        return f'<p class="legend">{"".join(entries)}</p>'


def severity_plots(rows: list[Row], corruptions: dict[str, str], metric: str, looks: Looks) -> str:
    """A panel for each corruption, whose heading `corruptions` gives."""
    lines = -(-len(corruptions) // 4)
    figure = Figure((12, 0.4 + 2.4 * lines), layout="constrained")
    panels = figure.subplots(lines, 4, sharey=True).flatten()
    for panel, (corruption, title) in zip(panels, corruptions.items(), strict=False):
        for row in rows:
            scores = [[run["clean"], *run["corruptions"][corruption]] for run in row.runs]
            panel.plot([0, *SEVERITIES], 100 * np.mean(scores, 0), **looks.of(row.name))
        panel.set_xticks([0, *SEVERITIES], ["clean", *map(str, SEVERITIES)])
        _finish(panel, f"{title}: {DAMAGES[corruption]}" if corruption in DAMAGES else title)
    # A tight axis would make a cloud or two look like a collapse.
    panels[0].set_ylim(min(panels[0].get_ylim()[0], 50), 102)
    for spare in panels[len(corruptions) :]:
        spare.set_axis_off()
    figure.supylabel(printable(f"{metric} (%)"), fontsize=11, parse_math=False)
    figure.supxlabel("severity", fontsize=11)
    return looks.legend([row.name for row in rows]) + _as_svg(figure)


def curve_plots(curves: dict[str, Curves], looks: Looks) -> str:
    """A panel for each kind of curve, with a line for each row that has it."""
    kinds = list(dict.fromkeys(kind for some in curves.values() for kind in some))
    figure = Figure((12, 3.2), layout="constrained")
    panels = figure.subplots(1, max(2, len(kinds)))
    for panel, kind in zip(panels, kinds, strict=False):
        is_score = is_share(kind)
        for name, some in curves.items():
            if curve := some.get(kind):
                values = [100 * value if is_score else value for value in curve.values()]
                panel.plot(list(curve), values, markevery=len(curve) // 20 + 1, **looks.of(name))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panel.set_xlabel("epoch")
        _finish(panel, f"{kind} (%)" if is_score else kind)
    for spare in panels[len(kinds) :]:
        spare.set_axis_off()
    return looks.legend(list(curves)) + _as_svg(figure)


def cloud_picture(xyz: Any) -> str:
    """(N, 3) points in the unit ball as dots, paler with distance."""
    seen = as_seen(torch.from_numpy(np.nan_to_num(xyz.astype(np.float32))))
    flat = seen[:, :2] - (seen[:, :2].min(0) + seen[:, :2].max(0)) / 2
    dots = (flat * [140, -140] / max(np.abs(flat).max(), 1e-6)).round().astype(int)
    layers = np.array_split(dots[seen[:, 2].argsort()], len(_SHADES))
    paths = []
    for shade, layer in zip(_SHADES, layers, strict=True):
        strokes = "".join(f"M{x} {y}h0" for x, y in np.unique(layer, axis=0))
        paths.append(f'<path style="stroke:{shade};{_DOTS}" d="{strokes}"/>')
    return f'<svg viewBox="-150 -150 300 300">{"".join(paths)}</svg>'


def _finish(panel: Any, title: str) -> None:
    panel.set_title(textwrap.fill(printable(title), 36), fontsize=10, parse_math=False)
    panel.grid(color="#e8ecf1")
    panel.spines[["top", "right"]].set_visible(False)


def _as_svg(figure: Figure) -> str:
    drawn, metadata = io.StringIO(), dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.rc_context({"svg.hashsalt": "adaptpoint"}):  # the same page every time
        figure.savefig(drawn, format="svg", metadata=metadata)
    return f'<div class="wide chart"><svg{drawn.getvalue().partition("<svg")[2]}</div>'
