"""The models that corruption errors are measured against."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from ..datasets.base import are_comparable
from ..datasets.suite_kinds import DEFAULT_SUITE
from ..datasets.suites import Suite
from ..errors import require
from ..geometry.corruptions import CORRUPTIONS
from ..io.files import PathLike
from .finding import read_runs
from .published import BENCHMARKS, PUBLISHED_DGCNN
from .results import Results
from .robustness import Scores
from .rows import grouped, rows_of


class Baseline(NamedTuple):
    name: str
    protocol: str
    scores: Scores

    def record(self) -> dict[str, Any]:
        return {"name": self.name, "protocol": self.protocol, **self.scores._asdict()}


def _published(protocol: str, clean: float, *corruptions: float) -> Baseline:
    scores = Scores(clean, dict(zip(CORRUPTIONS, corruptions, strict=True)))
    return Baseline(PUBLISHED_DGCNN, protocol, scores)


# ModelNet-C's are from Ren et al. 2022, and the others from AdaptPoint's released evaluator. The
# paper does not name ScanObjectNN-C's protocol; that evaluator crops.
PUBLISHED = {
    "ModelNet-C": _published("full", 0.926, 0.906, 0.684, 0.752, 0.793, 0.705, 0.725, 0.785),
    "ShapeNet-C": _published(
        "full", 0.8521, 0.84264, 0.78442, 0.82802, 0.82652, 0.64058, 0.65224, 0.78728
    ),
    "ScanObjectNN-C": _published(
        "crop", 0.8581, 0.57752, 0.45579, 0.62151, 0.69688, 0.53956, 0.77294, 0.7331
    ),
}


def published_baseline(suite: Suite, insist: bool = False) -> Baseline | None:
    """The published DGCNN's constants, which fit the official files only.

    Args:
        suite: The suite to be scored.
        insist: Gives them for a generated suite too, under a name that says so.
    """
    benchmark = suite.dataset.benchmark if suite.kind.name == DEFAULT_SUITE else None
    require(
        benchmark or not insist,
        f"no baseline is published for {suite.dataset.name} under the suite {suite.kind.name}",
    )
    if benchmark is None or not (insist or suite.source == "official"):
        return None
    baseline, found = PUBLISHED[benchmark], len(suite.clean["label"])
    official = BENCHMARKS[benchmark].samples
    if suite.source != "official":
        return baseline._replace(name=f"{baseline.name} (on the official files, not this suite)")
    if found != official:
        return baseline._replace(
            name=f"{baseline.name} (on {official:,} clouds, not these {found:,})"
        )
    return baseline


def measured_baseline(
    runs: Sequence[Results], place: PathLike, name: str | None = None
) -> Baseline:
    """The mean of one recipe's seeds.

    Args:
        runs: Results with corruptions, on one suite and under one protocol.
        place: Where they were found, for a message.
        name: The baseline's; by default the runs' config.
    """
    row, *others = rows_of(list(runs))
    names = ", ".join(repr(some.name) for some in (row, *others[:3]))
    require(
        not others, f"{place}: a baseline's runs may differ only in their seeds, not as {names}"
    )
    seeds = [Scores.of(run) for run in row.runs]
    corruptions = {
        key: fmean(scores.corruptions[key] for scores in seeds) for key in seeds[0].corruptions
    }
    name = name or row.runs[0].get("config") or "baseline"
    return Baseline(
        name if len(seeds) == 1 else f"{name} (mean of {len(seeds)} seeds)",
        row.protocol,
        Scores(fmean(scores.clean for scores in seeds), corruptions),
    )


def read_baselines(
    path: PathLike, suite: Suite, protocol: str, convention: str | None
) -> dict[str, Baseline]:
    """From a `results.json` or a folder of seeds, a baseline for each protocol that it has."""
    runs = [run for run in read_runs(path) if run["corruptions"]]
    require(runs, f"{path}: has clean scores only, so it cannot be a baseline")
    for run in runs:
        require(
            are_comparable(run["suite_identity"], suite.identity),
            f"{path}: was scored on another suite ({run['suite_identity']}), "
            f"not on {suite.identity}",
        )
        theirs = run.get("clean_details", {}).get("convention")
        require(theirs == convention, f"{path}: was scored by another metric or mIoU convention")
    by_protocol = grouped(runs, lambda run: run["protocol"])
    require(
        protocol in by_protocol,
        f"{path}: was scored under protocol {runs[0]['protocol']}, not {protocol}",
    )
    return {name: measured_baseline(seeds, path) for name, seeds in by_protocol.items()}
