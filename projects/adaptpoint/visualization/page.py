"""The report as one HTML page that needs no other file."""

import html
import io

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ..evaluation.comparison import Section
from ..evaluation.rows import Row
from ..geometry.corruptions import SEVERITIES
from ..progress import printable

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430;
  margin: 2rem auto; max-width: 75rem; padding: 0 1rem }
h2 { font-size: 1.1rem; margin-top: 2.5rem }
.wide { overflow-x: auto; margin: 1.2rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
caption { text-align: left; color: #566; padding-bottom: .4rem }
th, td { padding: .25rem .6rem; text-align: right; white-space: nowrap;
  border-bottom: 1px solid #dde3ea }
th:first-child, td:first-child { text-align: left }
svg { max-width: 100%; height: auto }
summary { cursor: pointer; padding: .2rem 0 }
.legend span { display: inline-block; margin-right: 1.2rem }
.confusion td { text-align: center; padding: .15rem .4rem; border: 1px solid #eef1f5 }
.confusion thead th { writing-mode: vertical-rl; text-align: right;
  padding: .4rem .1rem; font-weight: 400 }
.confusion tbody th { font-weight: 400 }
"""
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆"}


def _text(text: object) -> str:
    return html.escape(printable(str(text)))


def _look(number: int) -> tuple[str, str]:
    """A colour and a marker, whose pair tells forty rows apart."""
    return matplotlib.colors.to_hex(f"C{number % 10}"), list(_MARKERS)[(number + number // 10) % 4]


def _severity_plots(rows: list[Row], corruptions: dict[str, str], metric: str) -> str:
    lines = -(-len(corruptions) // 4)
    figure = Figure((12, 0.4 + 2.4 * lines), layout="constrained")
    panels = figure.subplots(lines, 4, sharey=True).flatten()
    for panel, (corruption, title) in zip(panels, corruptions.items(), strict=False):
        for number, row in enumerate(rows):
            scores = np.mean(
                [[run["clean"], *run["corruptions"][corruption]] for run in row.runs], 0
            )
            color, marker = _look(number)
            panel.plot(
                [0, *SEVERITIES],
                100 * scores,
                color=color,
                marker=marker,
                markersize=4,
                linewidth=1.4,
            )
        panel.set_title(title, fontsize=11, parse_math=False)
        panel.set_xticks([0, *SEVERITIES], ["clean", *map(str, SEVERITIES)])
        panel.grid(color="#e8ecf1")
        panel.spines[["top", "right"]].set_visible(False)
    for spare in panels[len(corruptions) :]:
        spare.set_axis_off()
    figure.supylabel(f"{metric} (%)", fontsize=11, parse_math=False)
    figure.supxlabel("severity", fontsize=11)
    drawn = io.StringIO()
    figure.savefig(
        drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    legend = "".join(
        f'<span><b style="color:{color}">{_MARKERS[marker]}</b> {_text(row.name)}</span>'
        for row, (color, marker) in zip(rows, map(_look, range(len(rows))), strict=True)
    )
    return f'<p class="legend">{legend}</p><svg{drawn.getvalue().partition("<svg")[2]}'


def _confusion(row: Row, is_open: bool) -> str:
    matrices = [run.get("clean_details", {}).get("confusion") for run in row.runs]
    if None in matrices or len({len(matrix) for matrix in matrices}) > 1:
        return ""
    counts, names = np.sum(matrices, 0, dtype=int), list(map(_text, row.runs[0].get("classes", ())))

    def cell(count: int, total: int) -> str:
        shade = 0.75 * (count / total) ** 0.5 if count else 0
        return (
            f'<td style="background:rgba(66,135,220,{shade:.2f})">{count}</td>'
            if count
            else "<td></td>"
        )

    head = "".join(f"<th>{name}</th>" for name in names)
    body = "".join(
        f"<tr><th>{name}</th>{''.join(cell(count, sum(line)) for count in line)}</tr>"
        for name, line in zip(names, counts.tolist(), strict=False)
    )
    return (
        f"<details{' open' if is_open else ''}>"
        f"<summary>Clean confusion matrix of {_text(row.name)} "
        "(rows: true class; columns: predicted; summed over runs)</summary>"
        f'<div class="wide"><table class="confusion"><thead><tr><td></td>{head}</tr></thead>'
        f"<tbody>{body}</tbody></table></div></details>"
    )


def report_page(sections: list[Section]) -> str:
    body = ["<h1>Robustness report</h1>"]
    for section in sections:
        body.append(f"<h2>{_text(section.title)}</h2>")
        if section.suite == "generated":
            body.append(
                "<p>This suite was generated, "
                "so its scores cannot be compared with published ones.</p>"
            )
        body += [f'<div class="wide">{table.html()}</div>' for table in section.tables()]
        names = section.corruptions.keys()
        corrupted = [
            row
            for row in section.rows
            if all(names == run["corruptions"].keys() for run in row.runs)
        ]
        if names and corrupted:
            body.append(_severity_plots(corrupted, section.corruptions, section.metric))
        body += [_confusion(row, number == 0) for number, row in enumerate(section.rows)]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><title>Robustness report</title>'
        f"<style>{_STYLE}</style><body>{''.join(body)}</body></html>\n"
    )
