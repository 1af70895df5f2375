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
    surprise = -F.log_softmax(full_precision(logits), -1)
    of_label = surprise.gather(-1, labels)
    of_others = (surprise.sum(-1, keepdim=True) - of_label) / (logits.shape[-1] - 1)
    return of_label.lerp(of_others, smoothing)


@MODELS.register_module()
class PartCrossEntropy(nn.Module):
    """Each cloud's mean cross-entropy over its labelled points.

    Args:
        smoothing: The share of the target that goes to the other parts.
    """

    def __init__(self, smoothing: float = 0) -> None:
        super().__init__()
        require(0 <= smoothing < 1, f"smoothing {smoothing} is out of range")
        self.smoothing = smoothing

    def forward(self, logits: Tensor, parts: Tensor, smoothed: bool = True) -> Tensor:
        """The (B,) losses of (B, N, P) logits against (B, N) parts, negative where unknown."""
        smoothing = self.smoothing if smoothed else 0
        losses = smoothed_cross_entropy(logits, parts.clamp_min(0)[..., None], smoothing)[..., 0]
        is_labeled = parts >= 0
        return losses.where(is_labeled, 0).sum(1) / is_labeled.sum(1).clamp_min(1)
