"""The papers' rows on the official suites, from `published.csv`.

Its figures are in percent. `mean` and `by_corruption` are corruption errors against the published
DGCNN, except on ModelNet40-C, where they and `by_group` are error rates.
"""

import csv
from pathlib import Path
from typing import NamedTuple

from ..datasets.modelnet40_c import ModelNet40C
from ..datasets.suite_kinds import DEFAULT_SUITE
from ..geometry.corruptions import CORRUPTIONS
from .results import Results
from .robustness import error_rates
from .rows import Row

PUBLISHED_DGCNN = "published DGCNN"


class Benchmark(NamedTuple):
    dataset: str  # what the name of its dataset starts with
    suite_name: str
    samples: int
    metric: str = "accuracy"


BENCHMARKS = {
    "ModelNet-C": Benchmark("ModelNet40", DEFAULT_SUITE, 2468),
    "ScanObjectNN-C": Benchmark("ScanObjectNN", DEFAULT_SUITE, 2882),
    "ShapeNet-C": Benchmark("ShapeNetPart", DEFAULT_SUITE, 2874, "instance mIoU"),
    "ModelNet40-C": Benchmark("ModelNet40", "modelnet40_c", 2468),
}


def benchmark_of(run: Results) -> str | None:
    """The benchmark whose published rows a result can stand beside, if there is one."""
    if run["suite"] != "official" or not run["corruptions"]:
        return None
    suite_name = run.get("suite_name", DEFAULT_SUITE)
    baseline = (run.get("baseline") or {}).get("name")
    if suite_name == DEFAULT_SUITE and baseline != PUBLISHED_DGCNN:
        return None
    for name, benchmark in BENCHMARKS.items():
        is_same_suite = (suite_name, run["samples"]) == (benchmark.suite_name, benchmark.samples)
        if is_same_suite and run.get("dataset", "").startswith(benchmark.dataset):
            return name
    return None


def published_rows(benchmark: str) -> list[Row]:
    """Each has one run, with the keys of a results file that were published, and a `source`."""
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        lines = [line for line in csv.DictReader(file) if line["benchmark"] == benchmark]
    return [Row(line["method"], [_as_run(line)]) for line in lines]


def _as_run(line: dict[str, str]) -> Results:
    def fractions(column: str) -> list[float]:
        return [round(float(word) / 100, 3) for word in line[column].split()]

    clean, mean, relative = (next(iter(fractions(key)), None) for key in ("clean", "mean", "RmCE"))
    run = {"source": line["source"], "protocol": line["protocol"], "clean": clean}
    errors = fractions("by_corruption")
    if BENCHMARKS[line["benchmark"]].suite_name == DEFAULT_SUITE:
        by_name = dict(zip(CORRUPTIONS, errors, strict=True))
        return run | {"mCE": mean, "RmCE": relative, "CE": by_name}
    scores = {name: 1 - error for name, error in zip(ModelNet40C.corruptions, errors, strict=False)}
    if scores:
        rates = error_rates(scores, ModelNet40C.groups)
    else:
        rates = dict(zip(ModelNet40C.groups, fractions("by_group"), strict=True))
    (rate,) = fractions("mean")
    rates = {"all": rate} | {group: rates[group] for group in ModelNet40C.groups}
    return run | {"corruptions": scores, "mOA": 1 - rate, "error_rates": rates}
