from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from ...batch import Batch
from ...errors import require
from ...ops import full_precision
from ...registry import MODELS
from ..layers import RELU, Dense


@MODELS.register_module()
class ClassificationHead(nn.Module):
    """An MLP from pooled features to class logits, and its loss.

    With `smoothing` ε the target is 1 − ε for the true class, and the others share ε.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        widths: Sequence[int] = (512, 256),
        dropout: float = 0.5,
        slope: float = RELU,
        smoothing: float = 0.2,
    ) -> None:
        super().__init__()
        require(num_classes > 1, f"num_classes must be at least 2, not {num_classes}")
        require(0 <= smoothing <= 1 - 1 / num_classes, f"smoothing {smoothing} is out of range")
        channels = [in_channels, *widths]
        self.hidden = nn.ModuleList(Dense(a, b, slope) for a, b in pairwise(channels))
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(channels[-1], num_classes)
        self.num_classes, self.smoothing = num_classes, smoothing

    def forward(self, pooled: Tensor) -> Tensor:
        for layer in self.hidden:
            pooled = self.dropout(layer(pooled))
        return full_precision(self.output(pooled))

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        # torch spreads its ε over all classes, the true one included.
        spread = self.smoothing * self.num_classes / (self.num_classes - 1)
        return F.cross_entropy(logits, batch["label"], label_smoothing=spread)
