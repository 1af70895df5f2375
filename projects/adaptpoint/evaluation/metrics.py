from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.evaluator import BaseMetric

from ..errors import NonFiniteError
from ..registry import METRICS
from .diagnosis import confusion_matrix

# What is kept of each cloud's answer. Only some classifiers give the last two.
_KEPT = {"predicted": np.int32, "confidence": np.float16, "novelty": np.float32, "unknown": bool}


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
        columns = {"label": data_batch["label"], "predicted": predicted, "confidence": confidence}
        for key in _KEPT.keys() & data_samples[0].keys() - columns.keys():
            columns[key] = torch.stack([torch.as_tensor(sample[key]) for sample in data_samples])
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        self.results.extend(dict(zip(columns, row, strict=True)) for row in rows)

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        self.per_cloud = {
            key: np.array([row[key] for row in results], kind)
            for key, kind in _KEPT.items()
            if key in results[0]
        }
        label = np.array([row["label"] for row in results])
        classes = len((self.dataset_meta or {}).get("classes", ()))
        return accuracies(label, self.per_cloud["predicted"], classes)


def accuracies(label: Any, predicted: Any, classes: int) -> dict[str, Any]:
    """What `Accuracy` gives for (n,) true and predicted classes."""
    confusion = confusion_matrix(label, predicted, classes)
    right, present = confusion.diagonal(), confusion.sum(1)
    return {
        "accuracy": float(right.sum() / present.sum()),
        "class_accuracy": float(np.mean(right[present > 0] / present[present > 0])),
        "confusion": confusion.tolist(),
    }
