"""Many results as the papers' tables. Only scores that can be compared share a table."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean, stdev
from typing import Any, NamedTuple, TypeVar

from ..errors import require
from ..geometry.corruptions import CORRUPTIONS
from ..io.files import PathLike
from .baselines import measured_baseline
from .results import Results, by_protocol, read_results
from .robustness import Scores, summarize
from .tables import Table, as_csv

Item = TypeVar("Item")
Key = TypeVar("Key")
SHORT_NAMES = dict(
    zip(
        CORRUPTIONS,
        ("Scale", "Jitter", "Drop-G", "Drop-L", "Add-G", "Add-L", "Rotate"),
        strict=True,
    )
)


class Row(NamedTuple):
    """The runs of one recipe, which differ in their seeds."""

    name: str
    runs: list[Results]

    def spread(self, figure: Callable[[Results], Any]) -> tuple[float | None, float | None]:
        """A figure's mean and sample deviation, as far as they exist."""
        values = [figure(run) for run in self.runs]
        if None in values:
            return None, None
        return fmean(values), stdev(values) if len(values) > 1 else None

    def cell(self, figure: Callable[[Results], Any]) -> str:
        return (
            " ± ".join(f"{100 * value:.1f}" for value in self.spread(figure) if value is not None)
            or "-"
        )


Figures = dict[str, Callable[[Results], Any]]


def _of_corruption(key: str, name: str) -> Callable[[Results], Any]:
    def figure(run: Results) -> Any:
        value = (run.get(key) or {}).get(name)
        return fmean(value) if isinstance(value, list) else value

    return figure


_SCORES: Figures = {"Clean": lambda run: run["clean"], "mOA": lambda run: run.get("mOA")}
_SCORES |= {short: _of_corruption("corruptions", name) for name, short in SHORT_NAMES.items()}
_ERRORS: Figures = {"mCE": lambda run: run.get("mCE"), "RmCE": lambda run: run.get("RmCE")}
_ERRORS |= {short: _of_corruption("CE", name) for name, short in SHORT_NAMES.items()}


class Section(NamedTuple):
    """Rows on one suite, under one protocol and metric, against one baseline."""

    suite: str
    identity: str
    protocol: str
    metric: str
    baseline: str
    rows: list[Row]

    @property
    def title(self) -> str:
        return f"{self.identity}: {self.suite} suite, protocol {self.protocol}"

    def tables(self) -> Iterator[Table]:
        yield self._table(f"{self.metric} (%). {self.title}", _SCORES)
        if self.baseline:
            figures = {"Clean": _SCORES["Clean"], **_ERRORS}
            yield self._table(
                f"Corruption error (%) against {self.baseline}. {self.title}", figures
            )

    def _table(self, title: str, figures: Figures) -> Table:
        rows = [
            [row.name, str(len(row.runs)), *map(row.cell, figures.values())] for row in self.rows
        ]
        return Table(title[0].upper() + title[1:], ["Method", "Runs", *figures], rows)


def _grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _conditions(run: Results) -> tuple[str, str, str, str]:
    metric = run.get("metric", "accuracy").replace("_", " ")
    if convention := run.get("clean_details", {}).get("convention"):
        metric += f", {convention} convention"
    return run["suite"], run["suite_identity"], run["protocol"], metric


def _against(run: Results, baseline: Results) -> Results:
    reference = measured_baseline(baseline, run["protocol"])
    if (
        reference is None
        or not run["corruptions"]
        or _conditions(run) != _conditions(baseline | {"protocol": run["protocol"]})
    ):
        return run
    return (
        run
        | summarize(Scores.of(run), reference.scores)
        | {"baseline": reference.record(), "rounding": "none"}
    )


def _rows(runs: list[Results]) -> list[Row]:
    """Runs with one name but different settings stay apart, numbered."""

    def name(run: Results) -> str:
        clean_only = [] if run["corruptions"] else ["clean only"]
        return " + ".join(
            [str(run.get("config") or "unnamed"), *run.get("test_time", ()), *clean_only]
        )

    rows, seen = [], Counter[str]()
    for (label, _), same in _grouped(runs, lambda run: (name(run), run.get("recipe"))).items():
        distinct = {
            json.dumps([run.get("seed"), run["clean"], run["corruptions"]]): run for run in same
        }
        # A second result for one seed is another checkpoint, not another draw.
        by_seed = _grouped(distinct.values(), lambda run: run.get("seed")).values()
        for turn in range(max(map(len, by_seed))):
            seen[label] += 1
            suffix = f" (variant {seen[label]})" if seen[label] > 1 else ""
            rows.append(Row(label + suffix, [own[turn] for own in by_seed if turn < len(own)]))
    return rows


def compare(paths: Sequence[PathLike], baseline: PathLike | None = None) -> list[Section]:
    """With a `baseline`, CE is taken anew against it wherever the suite is the same."""
    runs = [run for path in paths for run in by_protocol(read_results(path)).values()]
    if baseline is not None:
        reference = read_results(baseline)
        rebased = [_against(run, reference) for run in runs]
        require(
            any(new is not old for new, old in zip(rebased, runs, strict=True)),
            f"{baseline}: was not scored on the suite, protocol and metric of any of the results",
        )
        runs = rebased
    sections = []
    for conditions, comparable in _grouped(runs, _conditions).items():
        groups = _grouped(
            comparable,
            lambda run: run.get("baseline") and json.dumps([run["baseline"], run.get("rounding")]),
        )
        unrated = groups.pop(None, [])  # they have no CE to mix, so they join the first table
        for number, rated in enumerate(groups.values() or [[]]):
            against = "{name}, protocol {protocol}".format(**rated[0]["baseline"]) if rated else ""
            sections.append(Section(*conditions, against, _rows(unrated * (number == 0) + rated)))
    return sections


def sections_as_csv(sections: list[Section]) -> str:
    """One line to a row, with its conditions. Figures are fractions."""
    figures = _SCORES | {
        name if name.endswith("CE") else f"CE {name}": figure for name, figure in _ERRORS.items()
    }
    header = [
        "method",
        "runs",
        *Section._fields[:-1],
        *(name + end for name in figures for end in ("", " deviation")),
    ]
    lines = (
        [
            row.name,
            len(row.runs),
            *section[:-1],
            *(value for figure in figures.values() for value in row.spread(figure)),
        ]
        for section in sections
        for row in section.rows
    )
    return as_csv([header, *lines])
