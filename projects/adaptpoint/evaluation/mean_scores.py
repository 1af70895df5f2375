from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ..registry import METRICS
from .metrics import CloudMetric


@METRICS.register_module()
class MeanScores(CloudMetric):
    """The mean of each number that a model's `predict` gives for a cloud."""

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            self.results.append({name: float(score) for name, score in sample.items()})

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        return {name: fmean(row[name] for row in results) for name in results[0]}
