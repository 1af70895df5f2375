"""Many results as the papers' tables. Only scores that can be compared share a table."""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from ..datasets.base import are_comparable
from ..errors import InputError, require
from ..io.files import PathLike
from .baselines import Baseline, measured_baseline
from .finding import read_runs
from .identities import readable_names
from .pairing import differences
from .published import BENCHMARKS, PUBLISHED_DGCNN, benchmark_of, published_rows
from .results import Results
from .robustness import Scores, summarize
from .rows import Row, grouped, rows_of
from .sections import Section, entry

Source = PathLike | tuple[str, PathLike]  # a file or folder, with or without its rows' name
Conditions = tuple[str, str, str, str]  # suite, identity, protocol and metric

_SORTS = {"clean": -1, "mOA": -1, "mCE": 1}  # the sign that puts the best first


def compare(
    sources: Sequence[Source],
    baseline: PathLike | None = None,
    published: bool = False,
    paired: bool = False,
    sort: str | None = None,
) -> list[Section]:
    """Sort results into tables. `apis.report` describes the arguments."""
    require(sources or published, "name some results, or ask for the published ones")
    require(sort in (None, *_SORTS), f"sort must be one of {', '.join(_SORTS)}, not {sort!r}")
    runs = [run for source in sources for run in _named_runs(source)]
    runs, references = _rebased(runs, baseline)
    names = readable_names(run["suite_identity"] for run in runs)
    sections = [
        Section(*conditions, against, names[conditions[1]], rows_of(group))
        for conditions, comparable in grouped(runs, _conditions).items()
        for against, group in _by_baseline(comparable)
    ]
    if paired:
        sections = [_with_differences(section, references) for section in sections]
        require(
            any(section.differences for section in sections),
            "a paired test needs two rows on one suite, under one protocol and baseline",
        )
    if published:
        sections = _with_published(sections) if sources else list(map(_published, BENCHMARKS))
    return sections if sort is None else [_sorted(section, sort) for section in sections]


def _named_runs(source: Source) -> list[Results]:
    if not isinstance(source, tuple):
        return read_runs(source)
    name, path = source
    return [run | {"config": name} for run in read_runs(path)]


def _conditions(run: Results) -> Conditions:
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


def _rebased(runs: list[Results], baseline: PathLike | None) -> tuple[list[Results], set[Path]]:
    """The runs with CE taken anew wherever the baseline fits, and the baseline's files."""
    if baseline is None:
        return _with_full_identities(runs), set()
    name = None
    if Path(baseline).exists():
        configs = {run["file"]: run.get("config") for run in runs}  # as the user named them
        seeds = read_runs(baseline)
        seeds = [run | {"config": configs.get(run["file"], run.get("config"))} for run in seeds]
        joined = _with_full_identities(seeds + runs)
        seeds, runs = joined[: len(seeds)], joined[len(seeds) :]
    else:
        name, runs = str(baseline), _with_full_identities(runs)
        seeds = _runs_of_row(runs, name)
    rated = grouped((run for run in seeds if run["corruptions"]), _conditions)
    means = {key: measured_baseline(group, baseline, name) for key, group in rated.items()}
    rebased = [_against(run, means.get(_conditions(run))) for run in runs]
    require(
        any(rebased),
        f"{baseline}: was not scored on the suite, protocol and metric of any of the results",
    )
    runs = [new or old for new, old in zip(rebased, runs, strict=True)]
    return runs, {run["file"] for run in seeds}


def _runs_of_row(runs: list[Results], name: str) -> list[Results]:
    rows = [row for group in grouped(runs, _conditions).values() for row in rows_of(group)]
    if found := [run for row in rows if row.name == name for run in row.runs]:
        return found
    known = ", ".join(map(repr, dict.fromkeys(row.name for row in rows[:10])))
    raise InputError(f"{name}: no such file, and no such row ({known})")


def _against(run: Results, baseline: Baseline | None) -> Results | None:
    """The run with CE taken against the baseline, or None where that does not fit."""
    if baseline is None or run["corruptions"].keys() != baseline.scores.corruptions.keys():
        return None
    summary = summarize(Scores.of(run), baseline.scores)
    return run | summary | {"baseline": baseline.record(), "rounding": "none"}


def _by_baseline(runs: list[Results]) -> list[tuple[str, list[Results]]]:
    """Runs without a baseline have no CE to mix up, so they join the first table."""
    first = next((run for run in runs if run.get("baseline")), None)
    if first is None:
        return [("", runs)]

    def rating(run: Results) -> str:
        rated = run if run.get("baseline") else first
        return json.dumps([rated["baseline"], rated.get("rounding")])

    return [
        ("{name}, protocol {protocol}".format(**json.loads(key)[0]), group)
        for key, group in grouped(runs, rating).items()
    ]


def _with_differences(section: Section, references: set[Path]) -> Section:
    """Against the baseline's row, or else the first."""
    of_baseline = (row for row in section.rows if row.runs[0]["file"] in references)
    reference = next(of_baseline, section.rows[0])
    others = [row for row in section.rows if row is not reference]
    return section._replace(differences=differences(others, reference) if others else ())


def _with_published(sections: list[Section]) -> list[Section]:
    extended = []
    for section in sections:
        benchmarks = (benchmark_of(row.runs[0]) for row in section.rows)
        if benchmark := next(filter(None, benchmarks), None):
            section = section._replace(rows=published_rows(benchmark) + section.rows)
        extended.append(section)
    require(
        any(row.source for section in extended for row in section.rows),
        "published rows fit only results on a whole official suite, against the published DGCNN. "
        "Score with --corrupted-root, or name no results to see the published rows alone",
    )
    return extended


def _published(benchmark: str) -> Section:
    rows = published_rows(benchmark)
    baseline = PUBLISHED_DGCNN if "mCE" in rows[0].runs[0] else ""
    metric = BENCHMARKS[benchmark].metric
    return Section("official", benchmark, "", metric, baseline, benchmark, rows)


def _sorted(section: Section, key: str) -> Section:
    def rank(row: Row) -> float:
        mean, _ = row.spread(entry(key))
        return math.inf if mean is None else _SORTS[key] * mean

    return section._replace(rows=sorted(section.rows, key=rank))
