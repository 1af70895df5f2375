from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.evaluator import BaseMetric

from ..errors import NonFiniteError
from ..registry import METRICS


def stacked_logits(predictions: Sequence[dict[str, Any]]) -> torch.Tensor:
    """The logits of a `test_step`'s clouds as one tensor, checked to be finite."""
    logits = torch.stack([prediction["logits"] for prediction in predictions])
    if not logits.isfinite().all():  # an arg-max would still name a class
        raise NonFiniteError("the model's output holds NaN or infinity")
    return logits


class CloudMetric(BaseMetric):
    """A metric whose first result is the score that the robustness table is made of.

    Attributes:
        per_cloud: What `compute_metrics` last kept of each cloud, by name, to be saved beside the
            results. It may stay empty.
    """

    default_prefix = ""

    def __init__(self) -> None:
        # "gpu" gathers through the process group, on gloo too; "cpu" needs a shared folder.
        super().__init__(collect_device="gpu")
        self.per_cloud: dict[str, Any] = {}


@METRICS.register_module()
class Accuracy(CloudMetric):
    """Accuracy, its mean over the classes present, and the confusion matrix (rows: truth)."""

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        confidence, predicted = stacked_logits(data_samples).float().softmax(1).max(1)
        columns = data_batch["label"], predicted, confidence
        self.results.extend(zip(*(column.tolist() for column in columns), strict=True))

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        rows = np.array(results)
        pairs = rows[:, :2].astype(np.int32)
        self.per_cloud = {"predicted": pairs[:, 1], "confidence": rows[:, 2].astype(np.float16)}
        classes = max(len((self.dataset_meta or {}).get("classes", ())), pairs.max() + 1)
        confusion = np.zeros((classes, classes), np.int64)
        np.add.at(confusion, tuple(pairs.T), 1)
        right, present = confusion.diagonal(), confusion.sum(1)
        return {
            "accuracy": float(right.sum() / present.sum()),
            "class_accuracy": float(np.mean(right[present > 0] / present[present > 0])),
            "confusion": confusion.tolist(),
        }
