"""How a segmenter's head sees the category of a cloud."""

from collections.abc import Sequence

from torch import Tensor, nn

from ...errors import require
from ...registry import MODELS
from ..layers import LEAKY, Dense, dense_stack


@MODELS.register_module()
class CategoryEmbedding(Dense):
    """An MLP from (B, num_classes) one-hot categories to (B, out_channels) features.

    Args:
        num_classes: The number of categories.
        widths: Those of the layers. The last is `out_channels`.
        slope: The activations' gain below zero.
        bias: Whether the layers have biases.
    """

    def __init__(
        self,
        num_classes: int,
        widths: Sequence[int] = (64,),
        slope: float = LEAKY,
        bias: bool = False,
    ) -> None:
        require(widths, "CategoryEmbedding needs a width; OneHotCategory has no layers")
        super().__init__(num_classes, widths[0], slope, bias)
        self.later = dense_stack(widths, slope, bias)
        self.out_channels = widths[-1]

    def forward(self, values: Tensor) -> Tensor:
        return self.later(super().forward(values))


@MODELS.register_module()
class OneHotCategory(nn.Identity):
    """The (B, num_classes) one-hot categories as they are.

    Args:
        num_classes: The number of categories, which is also `out_channels`.
    """

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.out_channels = num_classes
