"""The report as one HTML page that needs no other file."""

from collections.abc import Iterator
from typing import Any

from ..evaluation.curves import curves_in, mean_curves
from ..evaluation.diagnosis import class_scores
from ..evaluation.finding import predictions_of
from ..evaluation.results import Results
from ..evaluation.rows import Row
from ..evaluation.sections import Section
from ..evaluation.tables import Table, as_html
from .charts import Looks, cloud_picture, curve_plots, severity_plots
from .glossary import terms
from .summary import confusion_of, key_figures, ranked, sentences

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: white;
  margin: 2rem auto; max-width: 72rem; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin: 3rem 0 .5rem; padding-top: 1rem; border-top: 2px solid #dde3ea }
h3 { margin: 2rem 0 .3rem }
h4 { margin: 1.5rem 0 .3rem }
p, ul, dd { max-width: 52rem }
li { margin: .35rem 0 }
a { color: #1f5596 }
.note, caption, .cards span, figcaption small { color: #55616f }
.note, table { font-size: .92rem }
.note { margin: .3rem 0 }
.cards { display: flex; flex-wrap: wrap; gap: .8rem; margin: 1rem 0 }
.cards div { flex: 0 1 18rem; background: #eef4fb; border-radius: .5rem; padding: .7rem 1rem }
.cards strong { display: block; font-size: 2rem; line-height: 1.2; color: #1f5596 }
.wide { overflow-x: auto; margin: 1rem 0 }
.beside { display: flex; flex-wrap: wrap; gap: 0 3rem; align-items: start }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
caption { text-align: left; padding-bottom: .4rem }
th, td { padding: .25rem .6rem; text-align: right; white-space: nowrap;
  border-bottom: 1px solid #dde3ea }
.words { text-align: left }
td { vertical-align: top }
td small { display: block; color: #55616f; font-weight: 400; line-height: 1.1 }
.chart svg { width: 100%; min-width: 40rem; height: auto }
summary { cursor: pointer; padding: .4rem 0; font-weight: 600 }
.confusion caption { min-width: 19rem }
.legend { max-width: none; font-size: .92rem }
.legend span { display: inline-block; margin-right: 1.2rem }
.legend i { font-style: normal }
.confusion td { text-align: center; padding: .2rem .5rem; border: 1px solid #eef1f5 }
.confusion th { font-weight: 400; border: 0 }
.confusion thead th { writing-mode: vertical-rl; padding: .4rem .2rem }
.gallery { display: grid; grid-template-columns: repeat(auto-fill, minmax(10rem, 1fr));
  gap: .8rem; margin: .8rem 0 }
figure { margin: 0; padding: .5rem; border: 1px solid #dde3ea; border-radius: .5rem }
figcaption { font-size: .88rem; line-height: 1.3 }
figcaption small { display: block; margin-top: .2rem }
dl { display: grid; grid-template-columns: minmax(7rem, max-content) 1fr; gap: .4rem 1.5rem }
dt { font-weight: 600 }
dd { margin: 0 }
@media print { figure, .wide { break-inside: avoid } h2, h3, h4 { break-after: avoid }
  .wide { overflow: visible } table { font-size: .7rem } }
"""
_ROWS_WITH_PICTURES = 5  # of a section; each adds up to 250 kB


def report_page(sections: list[Section]) -> str:
    """A summary, then each section's tables and pictures, then the terms."""
    body = ["<h1>Accuracy and robustness report</h1>"]
    for section in sections:
        if section.measured:
            body += _summary(section)
    body.append('<p class="note">Terms are <a href="#terms">explained at the end</a>.</p>')
    for section in sections:
        body += _evidence(section)
    meanings = (f"<dt>{as_html(k)}</dt><dd>{as_html(v)}</dd>" for k, v in terms(sections).items())
    body.append(f'<h2 id="terms">Terms</h2><dl>{"".join(meanings)}</dl>')
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><title>Robustness report</title>'
        f"<style>{_STYLE}</style><body>{''.join(body)}</body></html>\n"
    )


def _heading(section: Section) -> str:
    is_usual = section.protocol in ("full", "")
    return as_html(section.name if is_usual else f"{section.name}, protocol {section.protocol}")


def _summary(section: Section) -> Iterator[str]:
    yield f"<h3>Summary: {_heading(section)}</h3>"
    if len(section.measured) > 1:
        yield _note(f"The figures are those of the best model, {ranked(section)[0].name}.")
    cards = (
        f"<div><strong>{value}</strong><span>{as_html(name)}</span></div>"
        for name, value in key_figures(section).items()
    )
    yield f'<div class="cards">{"".join(cards)}</div>'
    yield f"<ul>{''.join(f'<li>{as_html(text)}</li>' for text in sentences(section))}</ul>"


def _note(text: str) -> str:
    return f'<p class="note">{as_html(text)}</p>'


def _evidence(section: Section) -> Iterator[str]:
    yield f"<h2>{_heading(section)}</h2><h3>Scores</h3>"
    if section.suite == "generated" and section.corruptions:
        yield _note(
            "This suite was generated, so its scores cannot be compared with published ones."
        )
    yield from (f'<div class="wide">{table.html()}</div>' for table in section.tables())

    rows, names = section.measured, section.corruptions.keys()
    looks = Looks(rows)
    corrupted = [row for row in rows if all(names == run["corruptions"].keys() for run in row.runs)]
    if names and corrupted:
        yield "<h3>As the damage grows</h3>" + _note(
            "The flatter a line, the less the model minds."
        )
        yield severity_plots(corrupted, section.corruptions, section.metric, looks)

    curves = {
        row.name: mean_curves([curves_in(predictions_of(run)) for run in row.runs]) for row in rows
    }
    if curves := {name: some for name, some in curves.items() if some}:
        yield "<h3>Training</h3>"
        yield _note(
            "A loss that is still falling at the end means that more training may help. "
            "The losses of different methods cannot be compared."
        )
        yield curve_plots(curves, looks)

    classifiers = [row for row in ranked(section) if confusion_of(row)[0] is not None]
    if classifiers:
        yield "<h3>Classes and mistakes, on clean clouds</h3>"
    for place, row in enumerate(classifiers):
        yield f"<details{' open' if place == 0 else ''}><summary>{as_html(row.name)}</summary>"
        yield f'<div class="beside">{_class_table(row)}{_confusion_table(row)}</div>'
        yield from _mistakes(row, place < _ROWS_WITH_PICTURES)
        yield "</details>"


def _class_table(row: Row) -> str:
    def percent(share: float | None) -> str:
        return "-" if share is None else f"{100 * share:.1f}"

    lines = [
        [name, f"{s['samples'] // len(row.runs):,}", percent(s["precision"]), percent(s["recall"])]
        for name, s in class_scores(*confusion_of(row)).items()
    ]
    table = Table("Each class", ["Class", "Clouds", "Precision (%)", "Recall (%)"], lines)
    return f'<div class="wide">{table.html()}</div>'


def _confusion_table(row: Row) -> str:
    counts, classes = confusion_of(row)

    def cell(true: int, taken: int) -> str:
        if not (count := counts[true, taken]):
            return "<td></td>"
        color = "66,135,220" if true == taken else "232,110,44"
        shade = 0.75 * (count / counts[true].sum()) ** 0.5
        return f'<td style="background:rgba({color},{shade:.2f})">{count}</td>'

    heads, numbers = [f"<th>{as_html(name)}</th>" for name in classes], range(len(classes))
    body = "".join(
        f"<tr>{heads[true]}{''.join(cell(true, taken) for taken in numbers)}</tr>"
        for true in numbers
    )
    summed = f", summed over {len(row.runs)} runs" if len(row.runs) > 1 else ""
    return (
        '<div class="wide"><table class="confusion">'
        f"<caption>True class (rows) and the model's answer{summed}</caption>"
        f"<thead><tr><th></th>{''.join(heads)}</tr></thead><tbody>{body}</tbody></table></div>"
    )


def _mistakes(row: Row, has_pictures: bool) -> Iterator[str]:
    run = row.runs[0]
    if not (mistakes := run["clean_details"].get("mistakes")):
        return
    whose = f" of the run with seed {run.get('seed')}" if len(row.runs) > 1 else ""
    counted = f"The {len(mistakes):,} mistakes" if len(mistakes) > 1 else "The one mistake"
    yield f"<h4>{counted}{as_html(whose)}</h4>"
    figures = list(map(_figure, mistakes, _pictured(run))) if has_pictures else []
    if figures:
        yield _note("The most confident come first. Check those: their label may be the wrong one.")
        yield f'<div class="gallery">{"".join(figures)}</div>'
    if rest := mistakes[len(figures) :]:
        lines = [[m["name"], m["label"], m["predicted"], f"{m['confidence']:.0%}"] for m in rest]
        header = ["Cloud", "True class", "Taken for", "Confidence"]
        table = Table("", header, lines, words=frozenset({1, 2}))
        yield f"<details><summary>{len(rest):,} without a picture</summary>"
        yield f'<div class="wide">{table.html()}</div></details>'


def _pictured(run: Results) -> Any:
    """The points of the run's first mistakes, if they were kept."""
    points = predictions_of(run).get("mistake_points")
    is_usable = points is not None and points.ndim == 3 and points.shape[2] == 3 and points.size
    return points if is_usable else ()


def _figure(mistake: dict[str, Any], xyz: Any) -> str:
    name, label, predicted = (as_html(mistake[key]) for key in ("name", "label", "predicted"))
    return (
        f"<figure>{cloud_picture(xyz)}<figcaption><strong>{label}</strong> taken for "
        f"<strong>{predicted}</strong><small>{mistake['confidence']:.0%} confident</small>"
        f"<small>{name}</small></figcaption></figure>"
    )
