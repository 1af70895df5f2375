from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import torch

from ..batch import UNLABELED
from ..errors import require
from ..registry import METRICS
from .metrics import CloudMetric, stacked_logits

CONVENTIONS = ("standard", "any_part", "present_parts")
PartScores = dict[str, dict[str, Any]]
_COUNTS = ("points", "predicted", "right")


@METRICS.register_module()
class PartIoU(CloudMetric):
    """A shape's mean IoU over parts, averaged over shapes (instance) and by category (class).

    Unlabelled points are left out. `per_part` has each part's IoU over the points of all shapes.

    Args:
        convention: Under "standard", a point is given one of its category's parts, the mean is
            over all of those, and a part absent from both truth and prediction counts 1.
            "any_part" (AdaptPoint's code) lets a point have any category's part. "present_parts"
            (ShapeNet-C's Point-MAE) does too, and takes the mean over the parts in the truth.
    """

    def __init__(self, convention: str = "standard") -> None:
        super().__init__()
        require(
            convention in CONVENTIONS,
            f"convention must be one of {', '.join(CONVENTIONS)}: {convention!r}",
        )
        self.convention = convention

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        logits = stacked_logits(data_samples)
        truth = torch.stack([sample["part"] for sample in data_samples])
        categories = data_batch["label"].to(truth.device)
        owners = (self.dataset_meta or {})["part_owners"]
        of_category = truth.new_tensor(owners) == categories[:, None]
        if self.convention == "standard":
            logits = logits.masked_fill(~of_category[:, None], -torch.inf)
        predicted = logits.argmax(2)

        def count(parts: torch.Tensor, where: torch.Tensor) -> torch.Tensor:
            return torch.zeros_like(of_category, dtype=torch.long).scatter_add_(
                1, parts.clamp_min(0), where.long()
            )

        shared, actual = count(predicted, predicted == truth), count(truth, truth >= 0)
        named = count(predicted, truth != UNLABELED)
        union = named + actual - shared
        ious = (shared.double() / union).where(union > 0, 1)
        counted = actual > 0 if self.convention == "present_parts" else of_category
        means = (ious * counted).sum(1) / counted.sum(1).clamp_min(1)
        counts = torch.stack([actual, named, shared], 2).cpu().numpy()
        self.results.extend(zip(categories.tolist(), means.tolist(), counts, strict=True))

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        categories, ious, counts = zip(*results, strict=True)
        self.per_cloud = {"mIoU": np.array(ious, np.float32)}
        totals = np.sum(counts, 0)
        names = (self.dataset_meta or {}).get("parts") or map(str, range(len(totals)))
        details = {"convention": self.convention, "per_part": _part_scores(names, totals)}
        return mean_ious(categories, ious) | details


def _part_scores(names: Iterable[str], counts: Any) -> PartScores:
    """From (parts, 3) `_COUNTS`. A part that is neither present nor predicted has no IoU."""
    scores = {}
    for name, row in zip(names, counts.tolist(), strict=True):
        points, predicted, right = row
        union = points + predicted - right
        iou = right / union if union else None
        scores[name] = dict(zip(_COUNTS, row, strict=True)) | {"IoU": iou}
    return scores


def pooled_parts(folds: Sequence[PartScores]) -> PartScores:
    """The `per_part` of the union of several test sets."""
    counts = [[[fold[name][key] for key in _COUNTS] for name in folds[0]] for fold in folds]
    return _part_scores(folds[0], np.sum(counts, 0))


def mean_ious(categories: Sequence[int], ious: Sequence[float]) -> dict[str, Any]:
    """The mean of the shapes' mIoU, and the mean of the categories' means."""
    by_category: dict[int, list[float]] = {}
    for category, iou in zip(categories, ious, strict=True):
        by_category.setdefault(category, []).append(iou)
    return {"instance_mIoU": fmean(ious), "class_mIoU": fmean(map(fmean, by_category.values()))}
