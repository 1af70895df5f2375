"""What a section of the report comes to, in plain words. All of it is text, not HTML."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np

from ..evaluation.diagnosis import class_scores, wilson_interval
from ..evaluation.rows import Figure, Row
from ..evaluation.sections import Section, entry
from .glossary import DAMAGES


def ranked(section: Section) -> list[Row]:
    """The measured rows, the best on corrupted clouds first, and then the best on clean ones."""

    def standing(row: Row) -> tuple[float, ...]:
        return tuple(row.spread(entry(key))[0] or 0 for key in ("mOA", "clean"))

    return sorted(section.measured, key=standing, reverse=True)


def confusion_of(row: Row) -> tuple[Any, list[str]]:
    """The sum of the runs' matrices and the classes' names, or None where they are not kept."""
    matrices = [run.get("clean_details", {}).get("confusion") for run in row.runs]
    classes = list(map(str, row.runs[0].get("classes", ())))
    if not classes or any(matrix is None or len(matrix) != len(classes) for matrix in matrices):
        return None, classes
    return np.sum(matrices, 0, dtype=int), classes


def key_figures(section: Section) -> dict[str, str]:
    """The best row's few numbers, by what they are."""
    row = ranked(section)[0]
    subject = "right" if section.metric == "accuracy" else section.metric.partition(",")[0]
    figures = {f"{subject} on clean clouds": _mean(row, entry("clean"))}
    if by_corruption := _corruption_scores(row):
        figures[f"{subject} on damaged clouds"] = fmean(by_corruption.values())
        if len(by_corruption) > 1:
            figures[f"{subject} under the worst damage type"] = min(by_corruption.values())
    return {name: f"{value:.1%}" for name, value in figures.items()}


def sentences(section: Section) -> list[str]:
    """About the best row, and how it stands to the next."""
    rows = ranked(section)
    parts = [
        _comparison(section, rows),
        _clean(section, rows[0]),
        _damaged(section, rows[0]),
        _classes(rows[0]),
        _confidence(rows[0]),
    ]
    return [text for part in parts if (text := " ".join(part))]


def _mean(row: Row, figure: Figure) -> Any:
    return row.spread(figure)[0]


def _corruption_scores(row: Row) -> dict[str, float]:
    means = {name: _mean(row, entry("corruptions", name)) for name in row.runs[0]["corruptions"]}
    return {name: mean for name, mean in means.items() if mean is not None}


def _comparison(section: Section, rows: list[Row]) -> Iterator[str]:
    if len(rows) < 2:
        return
    has_damaged = all(_mean(row, entry("mOA")) is not None for row in rows[:2])
    key, kind = ("mOA", "damaged") if has_damaged else ("clean", "clean")
    best, second = (f"{_mean(row, entry(key)):.1%}" for row in rows[:2])
    yield (
        f"{len(rows)} models were compared. On {kind} clouds, {rows[0].name} scores {best}, "
        f"and the next, {rows[1].name}, {second}."
    )
    for found in section.differences:
        is_of_these = {found.name, found.against} == {rows[0].name, rows[1].name}
        tested = [p for p in (found.p_clouds, found.p_seeds) if p is not None]
        if is_of_these and found.figure.lower() == key.lower() and tested:
            if max(tested) >= 0.05:
                yield "It would take more test clouds or trainings to rule out chance."
            elif found.p_seeds is None:
                yield "The choice of test clouds does not explain that gap; training again might."
            elif found.p_clouds is None:
                yield "The luck of training does not explain that gap; other test clouds might."
            else:
                yield "That gap is more than chance would explain."


def _clean(section: Section, row: Row) -> Iterator[str]:
    first, score = row.runs[0], _mean(row, entry("clean"))
    total, right = first["samples"], round(score * first["samples"])
    if section.metric != "accuracy":
        metric = section.metric.partition(",")[0]
        yield f"On {total:,} clean test clouds, the {metric} of {row.name} is {score:.1%}."
    elif 0 <= right <= total > 0:
        low, high = wilson_interval(right, total)
        yield f"{row.name} gave the right class to {right:,} of {total:,} clean test clouds."
        yield f"On more clouds of the same kind, expect {low:.0%} to {high:.0%} to be right."
    if len(row.runs) > 1:
        yield f"These figures are means of {len(row.runs)} trainings."
    if folds := first.get("folds"):
        yield (
            f"The clouds were split into {len(folds)} groups, and each group was tested by a "
            "model trained on the others."
        )


def _damaged(section: Section, row: Row) -> Iterator[str]:
    if not (scores := _corruption_scores(row)):
        yield "It was not tested on damaged clouds."
        return
    ways = f"{len(scores)} ways" if len(scores) > 1 else "one way"
    mean = fmean(scores.values())
    yield f"On copies damaged in {ways}, mildly to severely, it scores {mean:.1%}."
    worst = min(scores, key=scores.__getitem__)
    if len(scores) > 1 and scores[worst] < _mean(row, entry("clean")):
        yield f"It suffers most from {DAMAGES.get(worst, worst)} ({scores[worst]:.1%})."
    errors, baseline = _mean(row, entry("mCE")), row.runs[0].get("baseline")
    if errors is not None and baseline and round(errors, 2) != 1:
        direction = "fewer" if errors < 1 else "more"
        yield (
            f"Averaged over the kinds of damage, it makes {abs(1 - errors):.0%} {direction} errors "
            f"than the baseline, {baseline['name']}."
        )
        if baseline["protocol"] != section.protocol:
            yield "The baseline was measured under another protocol, so that comparison is uneven."


def _classes(row: Row) -> Iterator[str]:
    confusion, classes = confusion_of(row)
    if confusion is None or confusion.trace() == confusion.sum():
        return
    scores = class_scores(confusion, classes)
    recalls = {name: some["recall"] for name, some in scores.items() if some["samples"]}
    weakest = min(recalls, key=recalls.__getitem__)
    yield f"Its weakest class is “{weakest}”, of which it finds {recalls[weakest]:.0%}."
    wrong = confusion - np.diag(confusion.diagonal())
    true, taken = divmod(int(wrong.argmax()), len(classes))
    if wrong.max() > len(row.runs):
        yield (
            f"Mistaking “{classes[true]}” for “{classes[taken]}” makes up "
            f"{wrong.max() / wrong.sum():.0%} of its errors."
        )


def _confidence(row: Row) -> Iterator[str]:
    if (error := _mean(row, entry("clean_details", "calibration_error"))) is not None:
        yield (
            "On average, the confidence that it states differs from how often it is right by "
            f"{100 * error:.1f} percentage points."
        )
    if (share := _mean(row, entry("clean_details", "unknown_share"))) is not None:
        yield f"It warned that {share:.0%} of the clean clouds were unlike those it learned from."
