import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import require
from ...ops import full_precision
from ...registry import MODELS


def check_classes(count: int, smoothing: float = 0) -> None:
    require(count > 1, f"a head needs at least two classes, not {count}")
    require(0 <= smoothing <= 1 - 1 / count, f"smoothing {smoothing} is out of range")


def smoothed_cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """The (..., K) losses of (..., classes) logits against each of (..., K) labels.

    The target is 1 − `smoothing` for the label, and the other classes share the rest.
    """
    log_chances = F.log_softmax(full_precision(logits), -1)
    each_other = smoothing / (logits.shape[-1] - 1)
    losses = log_chances.gather(-1, labels) * (smoothing + each_other - 1)
    return losses.sub(log_chances.sum(-1, keepdim=True), alpha=each_other) if smoothing else losses


@MODELS.register_module()
class PartCrossEntropy(nn.Module):
    """Each cloud's mean cross-entropy over its labelled points.

    Args:
        smoothing: The share of the target that goes to the other parts.
        overlap_weight: That of one minus the parts' soft IoU, which is added. It makes a small
            part count as much as a large one, as mIoU does.
    """

    def __init__(self, smoothing: float = 0, overlap_weight: float = 0) -> None:
        super().__init__()
        require(0 <= smoothing < 1, f"smoothing {smoothing} is out of range")
        require(overlap_weight >= 0, f"overlap_weight must not be negative: {overlap_weight}")
        self.smoothing, self.overlap_weight = smoothing, overlap_weight

    def forward(self, logits: Tensor, parts: Tensor, smoothed: bool = True) -> Tensor:
        """The (B,) losses of (B, N, P) logits against (B, N) parts, negative where unknown."""
        smoothing = self.smoothing if smoothed else 0
        losses = smoothed_cross_entropy(logits, parts.clamp_min(0)[..., None], smoothing)[..., 0]
        is_labeled = parts >= 0
        losses = losses.where(is_labeled, 0).sum(1) / is_labeled.sum(1).clamp_min(1)
        if not self.overlap_weight:
            return losses
        return losses + self.overlap_weight * _missed_overlap(logits, parts)


def _missed_overlap(logits: Tensor, parts: Tensor) -> Tensor:
    """(B,): one minus each part's soft IoU, summed, over the number of parts that the cloud has."""
    chances = full_precision(logits).softmax(2)
    is_labeled, rows = (parts >= 0).to(chances.dtype), parts.clamp_min(0)
    blank = torch.zeros_like(chances[:, 0])
    actual = blank.scatter_add(1, rows, is_labeled)
    shared = blank.scatter_add(1, rows, chances.gather(2, rows[..., None])[..., 0] * is_labeled)
    union = (chances * is_labeled[..., None]).sum(1) + actual - shared
    # One point is added to both, so that a part that is rightly absent counts as found.
    return (1 - (shared + 1) / (union + 1)).sum(1) / (actual > 0).sum(1).clamp_min(1)
