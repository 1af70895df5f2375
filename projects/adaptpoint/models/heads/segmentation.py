"""Heads that label every point, given the cloud's category."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ...batch import Batch
from ...errors import require
from ...ops import full_precision
from ...registry import MODELS
from ..backbones import Encoding
from ..layers import (
    LEAKY,
    RELU,
    ContextDense,
    Dense,
    FeaturePropagation,
    Level,
    Linear,
    dense_stack,
)
from .losses import check_classes, smoothed_cross_entropy


class PartHead(nn.Module):
    """Maps an encoding, its (B, N, 3) points and (B,) categories to (B, N, parts) logits."""

    def __init__(self, num_classes: int, num_parts: int, smoothing: float) -> None:
        super().__init__()
        check_classes(num_parts, smoothing)
        self.num_classes, self.num_parts, self.smoothing = num_classes, num_parts, smoothing
        self.category = Dense(num_classes, 64, LEAKY)

    def context(self, encoding: Encoding, categories: Tensor) -> Tensor:
        """What all points of a cloud share: its pooled features and its category's."""
        one_hot = categories[:, None] == torch.arange(self.num_classes, device=categories.device)
        return torch.cat(
            [encoding.pooled, self.category(one_hot.to(self.category.linear.weight))], -1
        )

    def losses(self, logits: Tensor, batch: Batch, smoothed: bool = True) -> Tensor:
        """Each cloud's mean over its labelled points."""
        labeled = batch["part"] >= 0
        each = smoothed_cross_entropy(
            logits, batch["part"].clamp_min(0)[..., None], self.smoothing * smoothed
        )
        return (each[..., 0] * labeled).sum(1) / labeled.sum(1).clamp_min(1)


@MODELS.register_module()
class PointwisePartHead(PartHead):
    """An MLP on [each point's features, the context], as in DGCNN and Point-MAE.

    It reads the backbone's last level. If that has fewer points than the cloud, `upsampling` gives
    the widths of the layers that follow its interpolation.
    """

    def __init__(
        self,
        in_channels: int,
        level_channels: Sequence[int],
        num_classes: int,
        num_parts: int,
        widths: Sequence[int] = (256, 256, 128),
        dropout: Sequence[float] = (0.5, 0.5, 0),
        upsampling: Sequence[int] = (),
        slope: float = RELU,
        bias: bool = False,
        smoothing: float = 0,
    ) -> None:
        super().__init__(num_classes, num_parts, smoothing)
        require(len(dropout) == len(widths), "give one dropout for each width")
        width = level_channels[-1]
        self.propagation = (
            FeaturePropagation(3, width, upsampling[0], bias=bias) if upsampling else None
        )
        self.upsampled = dense_stack(upsampling, bias=bias)
        self.fusion = ContextDense(
            [width, *upsampling][-1], in_channels + 64, widths[0], slope, bias
        )
        self.hidden = dense_stack(widths, slope, bias)
        self.dropouts = nn.ModuleList(map(nn.Dropout, dropout))
        self.output = Linear(widths[-1], num_parts, bias)

    def forward(self, encoding: Encoding, xyz: Tensor, categories: Tensor) -> Tensor:
        features = encoding.levels[-1].features
        if self.propagation is not None:
            features = self.upsampled(self.propagation(Level(xyz, xyz), encoding.levels[-1]))
        require(features.shape[1] == xyz.shape[1], "this backbone needs a head with `upsampling`")
        features = self.fusion(features, self.context(encoding, categories))
        for layer, dropout in zip([nn.Identity(), *self.hidden], self.dropouts, strict=True):
            features = dropout(layer(features))
        return full_precision(self.output(features))


@MODELS.register_module()
class DecoderPartHead(PartHead):
    """PointNet++'s decoder, for any backbone whose first level is the whole cloud.

    The context joins the coarsest level. Each step up interpolates, appends the finer level's
    features and applies two layers, as wide as that level but no narrower than `min_width`.
    """

    def __init__(
        self,
        in_channels: int,
        level_channels: Sequence[int],
        num_classes: int,
        num_parts: int,
        min_width: int = 128,
        dropout: float = 0.5,
        smoothing: float = 0,
    ) -> None:
        super().__init__(num_classes, num_parts, smoothing)
        widths = [max(width, min_width) for width in level_channels]
        self.fusion = ContextDense(level_channels[-1], in_channels + 64, widths[-1])
        steps = zip(level_channels, pairwise(widths), strict=False)
        self.propagations = nn.ModuleList(
            FeaturePropagation(skip, coarse, fine) for skip, (fine, coarse) in steps
        )
        self.refinements = nn.ModuleList(Dense(width, width) for width in widths[:-1])
        self.hidden = nn.Sequential(Dense(widths[0], widths[0]), nn.Dropout(dropout))
        self.output = Linear(widths[0], num_parts)

    def forward(self, encoding: Encoding, xyz: Tensor, categories: Tensor) -> Tensor:
        *finer, top = encoding.levels
        decoded = Level(top.xyz, self.fusion(top.features, self.context(encoding, categories)))
        for fine, propagate, refine in reversed(
            list(zip(finer, self.propagations, self.refinements, strict=True))
        ):
            decoded = Level(fine.xyz, refine(propagate(fine, decoded)))
        require(
            decoded.xyz.shape == xyz.shape,
            "this backbone needs PointwisePartHead with `upsampling`",
        )
        return full_precision(self.output(self.hidden(decoded.features)))
