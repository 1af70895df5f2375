from collections.abc import Sequence
from statistics import fmean
from typing import Any

from adaptpoint.evaluation.metrics import CloudMetric
from adaptpoint.registry import METRICS


@METRICS.register_module()
class TopTwoAccuracy(CloudMetric):
    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for label, sample in zip(data_batch["label"].tolist(), data_samples, strict=True):
            self.results.append(label in sample["logits"].topk(2).indices.tolist())

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        return {"top2_accuracy": fmean(results)}
