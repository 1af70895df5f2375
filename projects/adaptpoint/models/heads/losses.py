from torch import Tensor
from torch.nn import functional as F

from ...errors import require
from ...ops import full_precision


def check_classes(count: int, smoothing: float) -> None:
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
