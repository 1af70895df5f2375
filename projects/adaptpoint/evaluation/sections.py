"""Rows that can be compared, and the tables that they make."""

from collections.abc import Iterator, Sequence
from statistics import fmean, mode
from typing import Any, NamedTuple

from .results import Results
from .rows import Difference, Figure, Row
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
_CSV_CONDITIONS = ("suite", "identity", "protocol", "metric", "baseline")
_CSV_DIFFERENCE = ("difference", "low", "high", "p_clouds", "p_seeds")


def entry(key: str, name: str | None = None) -> Figure:
    """A key of a run's results, or one name under it. Severities are averaged."""

    def figure(run: Results) -> Any:
        value = run.get(key) if name is None else (run.get(key) or {}).get(name)
        return fmean(value) if isinstance(value, list) else value

    return figure


class Section(NamedTuple):
    """Rows on one suite, under one protocol and metric, against one baseline."""

    suite: str
    identity: str
    protocol: str  # empty where all rows are published
    metric: str
    baseline: str
    name: str  # the identity, for people
    rows: list[Row]
    differences: Sequence[Difference] = ()

    @property
    def title(self) -> str:
        protocol = f", protocol {self.protocol}" if self.protocol else ""
        return f"{self.name}: {self.suite} suite{protocol}"

    @property
    def measured(self) -> list[Row]:
        return [row for row in self.rows if not row.source]

    def names_in(self, key: str) -> list[str]:
        """The names that any run has under a key of its results, such as "corruptions"."""
        runs = (run for row in self.rows for run in row.runs)
        return list(dict.fromkeys(name for run in runs for name in run.get(key) or ()))

    @property
    def corruptions(self) -> dict[str, str]:
        """Each corruption's heading."""
        names = self.names_in("corruptions") or self.names_in("CE")
        return {name: _SHORT_NAMES.get(name, name) for name in names}

    def scores(self) -> Figures:
        by_name = {short: entry("corruptions", name) for name, short in self.corruptions.items()}
        return {"Clean": entry("clean"), "mOA": entry("mOA"), **by_name}

    def errors(self, prefix: str = "") -> Figures:
        by_name = {prefix + short: entry("CE", name) for name, short in self.corruptions.items()}
        return {"mCE": entry("mCE"), "RmCE": entry("RmCE"), **by_name}

    def error_rates(self) -> Figures:
        return {
            f"ER {group}": entry("error_rates", group) for group in self.names_in("error_rates")
        }

    def tables(self) -> Iterator[Table]:
        if rows := self._rows_with("mOA"):
            metric = self.metric[:1].upper() + self.metric[1:]
            yield self._table(f"{metric} (%)", rows, self.scores(), {})
        if rates := self.error_rates():
            yield self._table("Error rate (%)", self._rows_with("error_rates"), {}, rates)
        if self.baseline:
            subject, clean = f"Corruption error (%) against {self.baseline}", entry("clean")
            yield self._table(subject, self._rows_with("mCE"), {"Clean": clean}, self.errors())
        if self.differences:
            yield self._paired_table()

    def _rows_with(self, key: str) -> list[Row]:
        """All of ours, and the published ones that have this figure."""
        return [row for row in self.rows if not row.source or row.runs[0].get(key) is not None]

    def _table(self, subject: str, rows: list[Row], scores: Figures, errors: Figures) -> Table:
        """Of `scores` the highest is the best, and of `errors` the lowest."""
        columns = {"Method": [row.name for row in rows]}
        if self.measured:
            columns["Runs"] = ["-" if row.source else str(len(row.runs)) for row in rows]
        bold, note = set(), ""
        for heading, figure in (scores | errors).items():
            cells = [row.cell(figure) for row in rows]
            if set(cells) != {"-"}:
                best = self._best(rows, figure, heading in scores)
                bold |= {(number, len(columns)) for number in best}
                columns[heading] = cells
        if any(row.source for row in rows):
            columns["Protocol"] = [row.runs[0]["protocol"] for row in rows]
            columns["Source"], sources = _numbered_sources(rows)
            note = f"Published rows are quoted from {sources}."
            if any(row.protocol != self._ranked_protocol for row in rows):
                note += f" Bold compares only the rows under protocol {self._ranked_protocol}."
            if "mIoU" in self.metric:
                note += " Their authors' mIoU conventions differ."
        lines = [list(line) for line in zip(*columns.values(), strict=True)]
        words = frozenset(n for n, name in enumerate(columns) if name in ("Protocol", "Source"))
        return Table(f"{subject}. {self.title}", list(columns), lines, frozenset(bold), words, note)

    @property
    def _ranked_protocol(self) -> str:
        """The section's own, or among published rows the commonest."""
        return self.protocol or mode(row.protocol for row in self.rows)

    def _best(self, rows: list[Row], figure: Figure, is_score: bool) -> list[int]:
        """The numbers of the rows that show the best mean, unless all show the same."""
        protocol = self._ranked_protocol
        means = {n: row.spread(figure)[0] for n, row in enumerate(rows) if row.protocol == protocol}
        shown = {number: round(100 * mean, 1) for number, mean in means.items() if mean is not None}
        if len(set(shown.values())) < 2:
            return []
        best = max(shown.values()) if is_score else min(shown.values())
        return [number for number, value in shown.items() if value == best]

    def _paired_table(self) -> Table:
        header = ["Method", "Figure", "Difference", "95% interval", "p, clouds", "p, seeds"]
        lines = [
            [
                *(found.name, found.figure, _points(found.difference)),
                "-" if found.low is None else f"{_points(found.low)} to {_points(found.high)}",
                *(_p_value(found.p_clouds), _p_value(found.p_seeds)),
            ]
            for found in self.differences
        ]
        note = (
            "The interval and the first p pair the test clouds, each averaged over seeds. "
            "The second p is Welch's test between the seeds. Neither is corrected for the number "
            "of comparisons."
        )
        if any(found.low is None for found in self.differences):
            note += " Clouds are paired only where every run has predictions.npz for this protocol."
        title = f"Difference from {self.differences[0].against}, in points. {self.title}"
        return Table(title, header, lines, words=frozenset({1}), note=note)


def _numbered_sources(rows: list[Row]) -> tuple[list[str], str]:
    """Each row's references, such as "(1, 2)", and the list that they refer to."""
    cited = [row.source.split("; ") if row.source else [] for row in rows]
    numbers: dict[str, str] = {}
    for source in (source for sources in cited for source in sources):
        numbers.setdefault(source, str(len(numbers) + 1))
    cells = [
        f"({', '.join(numbers[source] for source in sources)})" if sources else "measured"
        for sources in cited
    ]
    return cells, "; ".join(f"({number}) {source}" for source, number in numbers.items())


def _points(fraction: Any) -> str:
    return f"{round(100 * fraction, 1) or 0:+.1f}"  # never -0.0


def _p_value(p: float | None) -> str:
    if p is None:
        return "-"
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def sections_as_csv(sections: list[Section]) -> str:
    """One line to a row, with its conditions. Figures are fractions."""
    figures: Figures = {}
    for section in sections:
        figures |= section.scores() | section.errors("CE ") | section.error_rates()
    lines = [_csv_line(section, row, figures) for section in sections for row in section.rows]
    header = list(dict.fromkeys(heading for line in lines for heading in line))
    return as_csv([header, *([line.get(heading) for heading in header] for line in lines)])


def _csv_line(section: Section, row: Row, figures: Figures) -> dict[str, object]:
    line: dict[str, object] = {"method": row.name, "runs": None if row.source else len(row.runs)}
    line |= {name: getattr(section, name) for name in _CSV_CONDITIONS}
    for heading, figure in figures.items():
        line[heading], line[f"{heading} deviation"] = row.spread(figure)
    if row.source:
        return line | {"protocol": row.runs[0]["protocol"], "source": row.source}
    for found in section.differences:
        if found.name == row.name:
            line["paired with"] = found.against
            line |= {f"{found.figure} {key}": getattr(found, key) for key in _CSV_DIFFERENCE}
    return line
