"""Scoring a model on every split of a suite."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..batch import first_points, xyz_of
from ..datasets.base import CloudDataset
from ..datasets.suite_kinds import CLEAN, DEFAULT_SUITE, Split, suite_kind
from ..datasets.suites import open_suite
from ..datasets.training_set import TrainingSet
from ..errors import require
from ..geometry.frames import normalize
from ..io.files import PathLike
from ..progress import tracked
from .baselines import published_baseline, read_baselines
from .diagnosis import MISTAKES_PICTURED, diagnose, wrong_rows
from .measuring import Measurement, Measurer
from .perturbations import perturbed
from .results import FORMAT_VERSION, Predictions, Results
from .robustness import Scores, check_rounding, error_rates, summarize

PROTOCOLS = ("full", "crop")
PUBLISHED = "published"  # as a baseline's name
_READ_BEFORE_CROP = 2048  # the paper's evaluator preprocesses this many points, then cuts again
_POINTS_IN_A_PICTURE = 1024

Measurements = dict[Split, Measurement]


class Scored(NamedTuple):
    results: Results
    predictions: Predictions


class Scoring:
    """What to score and against what. Creating one checks that all of it fits together.

    Args:
        dataset: The clean test set.
        trained: What the model learned from, if that is known. None of it may be scored.
        convention: The metric's, if it has one. A baseline must share it.
        corrupted_root: The suite's folder. Without one the suite is generated from `dataset`.
        suite: A registered suite's name, or those of registered corruptions.
        suite_seed: The seed of a generated suite.
        protocol: "full" feeds every point. "crop" is the AdaptPoint paper's evaluator, which keeps
            the first `num_points` and so cuts added points off. Where the published baseline was
            measured under "crop", both are scored.
        clean_only: Whether to leave the corruptions out.
        baseline: A `results.json` or a folder of seeds to take CE against, or "published" for the
            published DGCNN. That is the default on official suites.
        rounding: See `summarize`.
        perturbations: Whether to add the RSMix paper's robustness test.
    """

    def __init__(
        self,
        dataset: CloudDataset,
        trained: TrainingSet | None = None,
        convention: str | None = None,
        corrupted_root: PathLike | None = None,
        suite: str | Sequence[str] = DEFAULT_SUITE,
        suite_seed: int = 0,
        protocol: str = "full",
        clean_only: bool = False,
        baseline: PathLike | None = None,
        rounding: str = "none",
        perturbations: bool = False,
    ) -> None:
        require(protocol in PROTOCOLS, f"protocol must be 'full' or 'crop', not {protocol!r}")
        check_rounding(rounding)
        self.trained, self.rounding, self.perturbations = trained, rounding, perturbations
        self.dataset = dataset if trained is None else dataset.for_model(trained)
        self.suite = open_suite(self.dataset, corrupted_root, suite_seed, suite_kind(suite))
        self.splits = [CLEAN] if clean_only else self.suite.kind.splits
        self.clouds = self.suite.identities()
        self.trained_on = 0
        if trained is not None:
            is_benchmark = self.dataset.is_published_test_set
            self.trained_on = trained.check_unseen(self.clouds, self.suite.place, is_benchmark)

        published = None if clean_only else published_baseline(self.suite, baseline == PUBLISHED)
        protocols = [protocol]
        if published is not None and published.protocol == "crop":
            protocols += [other for other in PROTOCOLS if other != protocol]
        self.baselines = dict.fromkeys(protocols, published)
        if baseline not in (None, PUBLISHED):
            measured = read_baselines(str(baseline), self.suite, protocol, convention)
            self.baselines = {name: measured.get(name) for name in protocols}

    def run(self, measure: Measurer) -> Scored:
        """Score every split under every protocol."""
        measured: dict[str, Measurements] = {protocol: {} for protocol in self.baselines}
        limit = self.dataset.num_points
        for split in tracked(self.splits, "Scoring"):
            clouds = self.suite.load(split)
            is_cut = clouds["points"].shape[1] > limit
            whole = measure(clouds) if "full" in measured or not is_cut else None
            for protocol, by_split in measured.items():
                if whole is None or (protocol == "crop" and is_cut):
                    read = first_points(clouds, max(limit, _READ_BEFORE_CROP))
                    by_split[split] = measure(read, limit)
                else:
                    by_split[split] = whole
        perturbations = perturbed(self.suite.clean) if self.perturbations else ()

        protocol, *other_protocols = measured
        results = {
            "format_version": FORMAT_VERSION,
            "dataset": self.dataset.name,
            "classes": list(self.dataset.classes),
            "samples": len(self.suite.clean["label"]),
            "samples_trained_on": self.trained_on,
            "suite": self.suite.source,
            "suite_name": self.suite.kind.name,
            "suite_identity": self.suite.identity,
            "protocol": protocol,
            "rounding": self.rounding,
            **self._tabulate(protocol, measured[protocol]),
            "perturbations": {name: measure(clouds).score for name, clouds in perturbations},
            "other_protocols": {p: self._tabulate(p, measured[p]) for p in other_protocols},
        }
        predictions = self._predictions(measured[protocol])
        return Scored(results, predictions | self._pictured_mistakes(predictions))

    def _tabulate(self, protocol: str, measured: Measurements) -> Results:
        def table(metric: str) -> Results:
            corruptions: dict[str, list[float]] = {}
            for split in self.splits[1:]:
                corruptions.setdefault(split.corruption, []).append(measured[split].metrics[metric])
            scores = {"clean": clean[metric], "corruptions": corruptions}
            if corruptions and self.suite.kind.groups:
                means = Scores.of(scores).corruptions
                scores["error_rates"] = error_rates(means, self.suite.kind.groups)
            return scores

        clean, baseline = measured[CLEAN].metrics, self.baselines[protocol]
        main, *others = (name for name, value in clean.items() if isinstance(value, int | float))
        scores = table(main)
        details = {key: value for key, value in clean.items() if key not in (main, *others)}
        return {
            "metric": main,
            **scores,
            **summarize(Scores.of(scores), baseline.scores if baseline else None, self.rounding),
            "baseline": baseline and baseline.record(),
            "other_metrics": {name: table(name) for name in others},
            "clean_details": details | diagnose(self._predictions(measured), self.dataset.classes),
        }

    def _predictions(self, measured: Measurements) -> Predictions:
        kept = {
            key: np.stack([measured[split].per_cloud[key] for split in self.splits], 1)
            for key in measured[CLEAN].per_cloud
        }
        return kept | {
            "format_version": np.array(FORMAT_VERSION),
            "names": np.array(self.clouds.names, str),
            "label": self.suite.clean["label"].numpy(),
            "splits": np.array([str(split) for split in self.splits]),
        }

    def _pictured_mistakes(self, predictions: Predictions) -> Predictions:
        """Small copies of the clean clouds that were most confidently wrong, for the report."""
        if not {"predicted", "confidence"} <= predictions.keys():
            return {}
        rows, xyz = wrong_rows(predictions)[:MISTAKES_PICTURED], xyz_of(self.suite.clean)
        stride = math.ceil(xyz.shape[1] / _POINTS_IN_A_PICTURE)
        points = xyz[rows.tolist(), ::stride]
        points = normalize(points) if len(rows) else points
        return {"mistake_rows": rows, "mistake_points": points.half().numpy()}
