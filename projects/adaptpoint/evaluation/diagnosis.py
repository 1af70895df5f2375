"""What lies behind a classifier's accuracy: its uncertainty, its classes and its mistakes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .results import Predictions

Z_95 = 1.959964  # 95% of a normal distribution lie within this many deviations
MISTAKES_PICTURED = 24
_CALIBRATION_BINS = 15


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share. It holds for small counts, and near 0 and 1."""
    center = (right + Z_95**2 / 2) / (total + Z_95**2)
    reach = Z_95 * math.sqrt(right * (total - right) / total + Z_95**2 / 4) / (total + Z_95**2)
    return 0.0 if right == 0 else center - reach, 1.0 if right == total else center + reach


def calibration_error(confidence: Any, is_right: Any) -> float:
    """The mean gap between confidence and accuracy, over 15 equal bins (Guo et al. 2017).

    Args:
        confidence: (n,) scores of the predicted classes.
        is_right: (n,) whether each prediction is right.
    """
    confidence = np.asarray(confidence, np.float64)
    bins = np.ceil(confidence * _CALIBRATION_BINS).astype(int)
    gaps = np.bincount(bins, confidence - np.asarray(is_right, np.float64))
    return float(np.abs(gaps).sum() / len(confidence))


def class_scores(confusion: Any, classes: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Each class's `samples`, `precision` and `recall`. A share of nothing is None."""
    counts = np.asarray(confusion)
    columns = counts.diagonal().tolist(), counts.sum(1).tolist(), counts.sum(0).tolist()
    return {
        name: {
            "samples": present,
            "precision": right / named if named else None,
            "recall": right / present if present else None,
        }
        for name, right, present, named in zip(classes, *columns, strict=False)
    }


def confusion_matrix(label: Any, predicted: Any, classes: int) -> Any:
    """Counts by true class (rows) and predicted class, for at least `classes` classes."""
    size = max(classes, label.max() + 1, predicted.max() + 1)
    confusion = np.zeros((size, size), np.int64)
    np.add.at(confusion, (label, predicted), 1)
    return confusion


def wrong_rows(predictions: Predictions) -> Any:
    """The clean clouds that got the wrong class, the most confident first."""
    wrong = np.flatnonzero(predictions["predicted"][:, 0] != predictions["label"])
    return wrong[np.argsort(-_shown_confidence(predictions)[wrong], kind="stable")]


def _shown_confidence(predictions: Predictions) -> Any:
    return predictions["confidence"][:, 0].astype(np.float64).round(2)


def diagnose(predictions: Predictions, classes: Sequence[str]) -> dict[str, Any]:
    """A classifier's further `clean_details`. Other models' predictions give none."""
    if not {"predicted", "confidence"} <= predictions.keys():
        return {}
    label, predicted = predictions["label"], predictions["predicted"][:, 0]
    confusion = confusion_matrix(label, predicted, len(classes))
    classes = [*classes, *(f"class {number}" for number in range(len(classes), len(confusion)))]
    error = calibration_error(predictions["confidence"][:, 0], predicted == label)
    confidence = _shown_confidence(predictions)
    details = {
        "accuracy_interval": list(wilson_interval(int(confusion.trace()), len(label))),
        "calibration_error": round(error, 4),  # confidences are kept in half precision
        "per_class": class_scores(confusion, classes),
        "mistakes": [
            {
                "name": str(predictions["names"][row]),
                "label": classes[label[row]],
                "predicted": classes[predicted[row]],
                "confidence": float(confidence[row]),
            }
            for row in wrong_rows(predictions)
        ],
    }
    if "unknown" in predictions:
        details["unknown_share"] = float(predictions["unknown"][:, 0].mean())
    return details
