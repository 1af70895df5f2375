"""Many results as the papers' tables. Only scores that can be compared share a table."""

import json
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from ..datasets.base import are_comparable
from ..errors import require
from ..io.files import PathLike
from .baselines import measured_baseline
from .results import Results, by_protocol, read_results
from .robustness import Scores, summarize
from .rows import Figure, Row, grouped, rows_of
from .tables import Table, as_csv

Figures = dict[str, Figure]  # by the heading of their column

_SHORT_NAMES = {
    "scale": "Scale",
    "jitter": "Jitter",
    "dropout_global": "Drop-G",
    "dropout_local": "Drop-L",
    "add_global": "Add-G",
    "add_local": "Add-L",
    "rotate": "Rotate",
}


def _entry(key: str, name: str | None = None) -> Figure:
    def figure(run: Results) -> Any:
        value = run.get(key) if name is None else (run.get(key) or {}).get(name)
        return fmean(value) if isinstance(value, list) else value

    return figure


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

    def names_in(self, key: str) -> list[str]:
        """The names that any run has under a key of its results, such as "corruptions"."""
        runs = (run for row in self.rows for run in row.runs)
        return list(dict.fromkeys(name for run in runs for name in run.get(key) or ()))

    @property
    def corruptions(self) -> dict[str, str]:
        """Each corruption's heading."""
        return {name: _SHORT_NAMES.get(name, name) for name in self.names_in("corruptions")}

    def scores(self) -> Figures:
        by_name = {short: _entry("corruptions", name) for name, short in self.corruptions.items()}
        return {"Clean": _entry("clean"), "mOA": _entry("mOA"), **by_name}

    def errors(self, prefix: str = "") -> Figures:
        by_name = {prefix + short: _entry("CE", name) for name, short in self.corruptions.items()}
        return {"mCE": _entry("mCE"), "RmCE": _entry("RmCE"), **by_name}

    def error_rates(self) -> Figures:
        return {
            f"ER {group}": _entry("error_rates", group) for group in self.names_in("error_rates")
        }

    def tables(self) -> Iterator[Table]:
        yield self._table(f"{self.metric} (%). {self.title}", self.scores())
        if rates := self.error_rates():
            yield self._table(f"Error rate (%). {self.title}", rates)
        if self.baseline:
            title = f"Corruption error (%) against {self.baseline}. {self.title}"
            yield self._table(title, {"Clean": _entry("clean"), **self.errors()})

    def _table(self, title: str, figures: Figures) -> Table:
        columns = {
            name: [row.cell(figure) for row in self.rows] for name, figure in figures.items()
        }
        columns = {name: cells for name, cells in columns.items() if set(cells) != {"-"}}
        rows = [
            [row.name, str(len(row.runs)), *(cells[number] for cells in columns.values())]
            for number, row in enumerate(self.rows)
        ]
        return Table(title[0].upper() + title[1:], ["Method", "Runs", *columns], rows)


def _conditions(run: Results) -> tuple[str, str, str, str]:
    metric = run.get("metric", "accuracy").replace("_", " ")
    if convention := run.get("clean_details", {}).get("convention"):
        metric += f", {convention} convention"
    return run["suite"], run["suite_identity"], run["protocol"], metric


def _with_full_identities(runs: list[Results]) -> list[Results]:
    """A result of format version 1 joins the one later suite that it can be, if there is one."""
    identities = {run["suite_identity"] for run in runs}
    joined = []
    for run in runs:
        identity = run["suite_identity"]
        fitting = [
            other
            for other in identities
            if len(other) > len(identity) and are_comparable(identity, other)
        ]
        joined.append(run | {"suite_identity": fitting[0]} if len(fitting) == 1 else run)
    return joined


def _against(run: Results, baseline: Results) -> Results | None:
    """The run with CE taken against the baseline, or None where that does not fit."""
    reference = measured_baseline(baseline, run["protocol"])
    if reference is None or run["corruptions"].keys() != reference.scores.corruptions.keys():
        return None
    if _conditions(run) != _conditions(baseline | {"protocol": run["protocol"]}):
        return None
    summary = summarize(Scores.of(run), reference.scores)
    return run | summary | {"baseline": reference.record(), "rounding": "none"}


def compare(paths: Sequence[PathLike], baseline: PathLike | None = None) -> list[Section]:
    """Sort results files into tables.

    Args:
        paths: The files.
        baseline: One to take CE against anew, wherever the suite, protocol and metric are its own.
    """
    runs = [run for path in paths for run in by_protocol(read_results(path)).values()]
    if baseline is None:
        runs = _with_full_identities(runs)
    else:
        reference, *runs = _with_full_identities([read_results(baseline), *runs])
        rebased = [_against(run, reference) for run in runs]
        require(
            any(rebased),
            f"{baseline}: was not scored on the suite, protocol and metric of any of the results",
        )
        runs = [new or old for new, old in zip(rebased, runs, strict=True)]
    return [
        Section(*conditions, against, rows_of(group))
        for conditions, comparable in grouped(runs, _conditions).items()
        for against, group in _by_baseline(comparable)
    ]


def _by_baseline(runs: list[Results]) -> list[tuple[str, list[Results]]]:
    """Runs without a baseline have no CE to mix up, so they join the first table."""
    without = [run for run in runs if not run.get("baseline")]
    rated = (run for run in runs if run.get("baseline"))
    groups = list(
        grouped(rated, lambda run: json.dumps([run["baseline"], run.get("rounding")])).values()
    )
    if not groups:
        return [("", without)]
    names = ["{name}, protocol {protocol}".format(**group[0]["baseline"]) for group in groups]
    return list(zip(names, [without + groups[0], *groups[1:]], strict=True))


def sections_as_csv(sections: list[Section]) -> str:
    """One line to a row, with its conditions. Figures are fractions."""
    figures: Figures = {}
    for section in sections:
        figures |= section.scores() | section.errors("CE ") | section.error_rates()
    headings = (heading for name in figures for heading in (name, f"{name} deviation"))
    lines: list[list[object]] = [["method", "runs", *Section._fields[:-1], *headings]]
    for section in sections:
        for row in section.rows:
            values = (value for figure in figures.values() for value in row.spread(figure))
            lines.append([row.name, len(row.runs), *section[:-1], *values])
    return as_csv(lines)
