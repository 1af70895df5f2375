"""The models that corruption errors are measured against."""

from typing import Any, NamedTuple

from ..datasets.base import are_comparable
from ..datasets.suite_kinds import DEFAULT_SUITE
from ..datasets.suites import Suite
from ..errors import require
from ..geometry.corruptions import CORRUPTIONS
from ..io.files import PathLike
from .results import by_protocol, read_results
from .robustness import Scores


class Baseline(NamedTuple):
    name: str
    protocol: str
    scores: Scores

    def record(self) -> dict[str, Any]:
        return {"name": self.name, "protocol": self.protocol, **self.scores._asdict()}


def _published(protocol: str, clean: float, *corruptions: float) -> Baseline:
    scores = Scores(clean, dict(zip(CORRUPTIONS, corruptions, strict=True)))
    return Baseline("published DGCNN", protocol, scores)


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


_SIZES = {"ModelNet-C": 2468, "ShapeNet-C": 2874, "ScanObjectNN-C": 2882}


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
    baseline, found, official = PUBLISHED[benchmark], len(suite.clean["label"]), _SIZES[benchmark]
    if suite.source != "official":
        return baseline._replace(name=f"{baseline.name} (on the official files, not this suite)")
    if found != official:
        return baseline._replace(
            name=f"{baseline.name} (on {official:,} clouds, not these {found:,})"
        )
    return baseline


def measured_baseline(results: dict[str, Any], protocol: str) -> Baseline | None:
    scored = by_protocol(results).get(protocol)
    if scored is None or not scored["corruptions"]:
        return None
    return Baseline(results.get("config") or "baseline", protocol, Scores.of(scored))


def read_baseline(
    path: PathLike, suite: Suite, protocol: str, convention: str | None
) -> dict[str, Any]:
    """A `results.json` that is fit to be the baseline."""
    results = read_results(path)
    require(results["corruptions"], f"{path}: has clean scores only, so it cannot be a baseline")
    require(
        are_comparable(results["suite_identity"], suite.identity),
        f"{path}: was scored on another suite ({results['suite_identity']}), "
        f"not on {suite.identity}",
    )
    require(
        protocol in by_protocol(results),
        f"{path}: was scored under protocol {results['protocol']}, not {protocol}",
    )
    theirs = results.get("clean_details", {}).get("convention")
    require(theirs == convention, f"{path}: was scored by another metric or mIoU convention")
    return results
