from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from ...batch import Batch, label_mixture
from ...errors import require
from ...ops import full_precision
from ...registry import MODELS
from ..initialization import Initializable
from ..layers import RELU, Dense
from .losses import check_classes, smoothed_cross_entropy


@MODELS.register_module()
class ClassificationHead(Initializable):
    """An MLP from (B, in_channels) pooled features to (B, num_classes) logits, and its loss.

    Args:
        in_channels: The width of the pooled features.
        num_classes: The number of classes.
        widths: Those of the hidden layers.
        dropout: The rate after every hidden layer, or one for each.
        bias: Whether the hidden layers have biases, or one flag for each.
        slope: Their activations' gain below zero.
        dropout_before_norm: Whether dropout comes between a linear map and its norm.
        smoothing: The share of the target that goes to the other classes.
    """

    def __init__(
        self,
        in_channels: int,
        num_classes: int,
        widths: Sequence[int] = (512, 256),
        dropout: float | Sequence[float] = 0.5,
        bias: bool | Sequence[bool] = False,
        slope: float = RELU,
        dropout_before_norm: bool = False,
        smoothing: float = 0.2,
    ) -> None:
        super().__init__()
        check_classes(num_classes, smoothing)
        rates = dropout if isinstance(dropout, Sequence) else [dropout] * len(widths)
        biases = bias if isinstance(bias, Sequence) else [bias] * len(widths)
        require(
            len(rates) == len(biases) == len(widths), "give one dropout and bias for each width"
        )
        channels = [in_channels, *widths]
        self.hidden = nn.ModuleList(
            Dense(a, b, slope, has_bias)
            for (a, b), has_bias in zip(pairwise(channels), biases, strict=True)
        )
        self.dropouts = nn.ModuleList(map(nn.Dropout, rates))
        self.output = nn.Linear(channels[-1], num_classes)
        self.num_classes, self.smoothing = num_classes, smoothing
        self.dropout_before_norm = dropout_before_norm

    def forward(self, pooled: Tensor) -> Tensor:
        layer: Any
        for layer, dropout in zip(self.hidden, self.dropouts, strict=True):
            if self.dropout_before_norm:
                pooled = layer.finish(dropout(layer.linear(pooled)))
            else:
                pooled = dropout(layer(pooled))
        return full_precision(self.output(pooled))

    def losses(self, logits: Tensor, batch: Batch, smoothed: bool = True) -> Tensor:
        """The (B,) losses of (B, num_classes) logits against the batch's labels, mixed or not."""
        labels, weights = label_mixture(batch)
        smoothing = self.smoothing if smoothed else 0
        return (smoothed_cross_entropy(logits, labels, smoothing) * weights).sum(1)
