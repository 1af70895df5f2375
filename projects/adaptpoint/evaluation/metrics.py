from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.evaluator import BaseMetric

from ..errors import NonFiniteError
from ..registry import METRICS


def stacked_logits(predictions: Sequence[dict[str, Any]]) -> torch.Tensor:
    logits = torch.stack([prediction["logits"] for prediction in predictions])
    if not logits.isfinite().all():  # an arg-max would still name a class
        raise NonFiniteError("the model's output holds NaN or infinity")
    return logits


class CloudMetric(BaseMetric):
    """Its first result is the score that the robustness table is made of."""

    default_prefix = ""

    def __init__(self) -> None:
        # "gpu" gathers through the process group, on gloo too; "cpu" needs a shared folder.
        super().__init__(collect_device="gpu")


@METRICS.register_module()
class Accuracy(CloudMetric):
    """Accuracy, its mean over the classes present, and the confusion matrix (rows: truth)."""

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        predicted = stacked_logits(data_samples).argmax(1)
        self.results.extend(zip(data_batch["label"].tolist(), predicted.tolist(), strict=True))

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        pairs = np.array(results)
        classes = max(len((self.dataset_meta or {}).get("classes", ())), pairs.max() + 1)
        confusion = np.zeros((classes, classes), np.int64)
        np.add.at(confusion, tuple(pairs.T), 1)
        right, present = confusion.diagonal(), confusion.sum(1)
        return {
            "accuracy": float(right.sum() / present.sum()),
            "class_accuracy": float(np.mean(right[present > 0] / present[present > 0])),
            "confusion": confusion.tolist(),
        }
