"""Scoring a model on every split of a suite."""

from collections.abc import Callable
from typing import Any

from ..batch import first_points
from ..datasets.base import Clouds
from ..datasets.suites import CLEAN, SPLITS, Split, Suite
from ..errors import require
from ..io.files import PathLike
from .baselines import measured_baseline, published_baseline, read_baseline
from .perturbations import perturbed
from .results import FORMAT_VERSION, Results
from .robustness import Scores, check_rounding, summarize

PROTOCOLS = ("full", "crop")
_READ_BEFORE_CROP = 2048  # the paper's evaluator preprocesses this many points, then cuts again

Metrics = dict[str, Any]  # the first entry is the score
# Scores one split. The number, if any, is how many points to keep after preprocessing.
Measure = Callable[[Clouds, int | None], Metrics]


class Scoring:
    """What to score and against what. Creating one checks that all of it fits together.

    Protocol "full" feeds every point. "crop" is the AdaptPoint paper's evaluator, which keeps the
    first `num_points` and so cuts added points off. `baseline` names a `results.json`; without one
    the published DGCNN serves on official suites. Where that was measured under "crop", both
    protocols are scored. `perturbations` adds the RSMix paper's robustness test.
    `convention` is the metric's, if it has one, which a baseline must share.
    """

    def __init__(
        self,
        suite: Suite,
        protocol: str = "full",
        clean_only: bool = False,
        baseline: PathLike | None = None,
        rounding: str = "none",
        perturbations: bool = False,
        convention: str | None = None,
    ) -> None:
        require(protocol in PROTOCOLS, f"protocol must be 'full' or 'crop', not {protocol!r}")
        check_rounding(rounding)
        self.suite, self.clean_only, self.rounding = suite, clean_only, rounding
        self.perturbations = perturbations
        self.splits = (CLEAN,) if clean_only else SPLITS
        published = None if clean_only else published_baseline(suite)
        both = published is not None and published.protocol == "crop"
        protocols = [protocol, *(other for other in PROTOCOLS if both and other != protocol)]
        self.baselines = dict.fromkeys(protocols, published)
        if baseline is not None:
            own = read_baseline(baseline, suite, protocol, convention)
            self.baselines = {name: measured_baseline(own, name) for name in protocols}

    def run(self, measure: Measure, report: Callable[[str], object]) -> Results:
        """`report` gets a line of progress for each split."""
        measured: dict[str, dict[Split, Metrics]] = {protocol: {} for protocol in self.baselines}
        for number, split in enumerate(self.splits, 1):
            clouds, by_crop = self.suite.load(split), {}
            for protocol, metrics in measured.items():
                limit = self.suite.dataset.num_points
                crop = limit if protocol == "crop" and clouds["points"].shape[1] > limit else None
                if crop not in by_crop:
                    read = first_points(clouds, crop and max(crop, _READ_BEFORE_CROP))
                    by_crop[crop] = measure(read, crop)
                metrics[split] = by_crop[crop]
            score = _score(next(iter(by_crop.values())))
            report(f"[{number:2}/{len(self.splits)}] {split!s:<17} {score:6.1%}")
        perturbations = {}
        for name, clouds in perturbed(self.suite.clean) if self.perturbations else ():
            perturbations[name] = _score(measure(clouds, None))
            report(f"{name:<25} {perturbations[name]:6.1%}")

        (protocol, first), *others = (
            (name, self._tabulate(name, m)) for name, m in measured.items()
        )
        return {
            "format_version": FORMAT_VERSION,
            "dataset": self.suite.dataset.name,
            "classes": list(self.suite.dataset.classes),
            "samples": len(self.suite.clean["label"]),
            "suite": self.suite.kind,
            "suite_identity": self.suite.identity,
            "protocol": protocol,
            "rounding": self.rounding,
            **first,
            "perturbations": perturbations,
            "other_protocols": dict(others),
        }

    def _tabulate(self, protocol: str, metrics: dict[Split, Metrics]) -> Results:
        def table(name: str) -> Results:
            corruptions: dict[str, list[float]] = {}
            for split in self.splits[1:]:
                corruptions.setdefault(split.corruption, []).append(metrics[split][name])
            return {"clean": metrics[CLEAN][name], "corruptions": corruptions}

        main, *others = (
            name for name, value in metrics[CLEAN].items() if isinstance(value, int | float)
        )
        scores, baseline = table(main), self.baselines[protocol]
        return {
            "metric": main,
            **scores,
            **summarize(Scores.of(scores), baseline.scores if baseline else None, self.rounding),
            "baseline": baseline and baseline.record(),
            "other_metrics": {name: table(name) for name in others},
            "clean_details": {k: v for k, v in metrics[CLEAN].items() if k not in (main, *others)},
        }


def _score(metrics: Metrics) -> float:
    return next(iter(metrics.values()))
