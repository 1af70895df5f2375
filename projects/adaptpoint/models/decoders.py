"""Decoders: from a backbone's levels to features for every point of the cloud."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .. import ops
from ..errors import require
from ..registry import MODELS
from .initialization import Initializable
from .layers import (
    ContextDense,
    Dense,
    Encoding,
    FeaturePropagation,
    Level,
    Linear,
    Norm,
    dense_stack,
)

_BLENDED = 4  # nearest points
_NEAR = 0.015  # nearer points than this weigh about alike
_OFFSET_GAIN = 20  # brings offsets between neighbours near unit size


class Decoder(Initializable):
    """The part of a `PartHead` that brings features to every point. A subclass writes `forward`.

    Its config is given those of these arguments that its constructor names: `in_channels`, the
    width of the pooled features; the backbone's `level_channels`; and `category_channels`.

    Args:
        out_channels: The width of its output.
    """

    # Whether it mixes in the pooled features and the category. If not, the head's first layer does.
    joins_context = False

    def __init__(self, out_channels: int) -> None:
        super().__init__()
        self.out_channels = out_channels

    def forward(self, encoding: Encoding, xyz: Tensor, category: Tensor) -> Tensor:
        """Decode a batch.

        Args:
            encoding: What the backbone returned.
            xyz: The (B, N, 3) points.
            category: The (B, category_channels) features of each cloud's category.

        Returns:
            (B, N, out_channels) features.
        """
        raise NotImplementedError


@MODELS.register_module()
class LastLevel(Decoder):
    """No decoder, for a backbone whose last level still has every point.

    Args:
        level_channels: The widths of the backbone's levels.
    """

    def __init__(self, level_channels: Sequence[int]) -> None:
        super().__init__(level_channels[-1])

    def forward(self, encoding: Encoding, xyz: Tensor, category: Tensor) -> Tensor:
        return encoding.levels[-1].features


@MODELS.register_module()
class InterpolationDecoder(Decoder):
    """An MLP on [xyz, the last level interpolated to every point], as in Point-MAE.

    Args:
        level_channels: The widths of the backbone's levels.
        widths: Those of the MLP's layers.
        bias: Whether they have biases.
    """

    def __init__(
        self, level_channels: Sequence[int], widths: Sequence[int], bias: bool = False
    ) -> None:
        require(widths, "InterpolationDecoder needs at least one width")
        super().__init__(widths[-1])
        self.propagation = FeaturePropagation(3, level_channels[-1], widths[0], bias=bias)
        self.upsampled = dense_stack(widths, bias=bias)

    def forward(self, encoding: Encoding, xyz: Tensor, category: Tensor) -> Tensor:
        return self.upsampled(self.propagation(Level(xyz, xyz), encoding.levels[-1]))


@MODELS.register_module()
class PropagationDecoder(Decoder):
    """A decoder after PointNet++'s, for any backbone whose first level is the whole cloud.

    The pooled features and the category join the coarsest level. Each step up interpolates,
    appends the finer level's features and applies two layers as wide as that level.

    Args:
        in_channels: The width of the pooled features.
        level_channels: The widths of the backbone's levels, finest first.
        category_channels: The width of the category's features.
        min_width: No layer is narrower.
    """

    joins_context = True

    def __init__(
        self,
        in_channels: int,
        level_channels: Sequence[int],
        category_channels: int,
        min_width: int = 128,
    ) -> None:
        widths = [max(width, min_width) for width in level_channels]
        super().__init__(widths[0])
        self.fusion = ContextDense(level_channels[-1], in_channels + category_channels, widths[-1])
        steps = zip(level_channels, pairwise(widths), strict=False)
        self.propagations = nn.ModuleList(
            FeaturePropagation(skip, coarse, fine) for skip, (fine, coarse) in steps
        )
        self.refinements = nn.ModuleList(Dense(width, width) for width in widths[:-1])

    def forward(self, encoding: Encoding, xyz: Tensor, category: Tensor) -> Tensor:
        *finer, top = encoding.levels
        context = torch.cat([encoding.pooled, category], -1)
        decoded = Level(top.xyz, self.fusion(top.features, context))
        steps = list(zip(finer, self.propagations, self.refinements, strict=True))
        for fine, propagate, refine in reversed(steps):
            decoded = Level(fine.xyz, refine(propagate(fine, decoded)))
        return decoded.features


@MODELS.register_module()
class OffsetDecoder(PropagationDecoder):
    """A `PropagationDecoder` whose finest level may have far fewer points than the cloud.

    Each point of that level gives features and their slopes, and the cloud's points blend what the
    nearest predict for their place. So a boundary can run anywhere among them, where plain
    interpolation would put it near halfway.

    Args:
        in_channels, level_channels, category_channels, min_width: As there.
        width: That of each point's features.
    """

    def __init__(
        self,
        in_channels: int,
        level_channels: Sequence[int],
        category_channels: int,
        min_width: int = 64,
        width: int = 48,
    ) -> None:
        super().__init__(in_channels, level_channels, category_channels, min_width)
        self.values, self.slopes = (Linear(self.out_channels, width) for _ in range(2))
        self.directions = nn.Linear(3, width, bias=False)  # along which each feature slopes
        self.blended = Norm(width)
        self.refinement = Dense(width, width)
        self.out_channels = width

    def forward(self, encoding: Encoding, xyz: Tensor, category: Tensor) -> Tensor:
        centers = encoding.levels[0].xyz
        features = super().forward(encoding, centers, category)
        values, slopes = self.values(features), self.slopes(features)
        with ops.without_autocast(xyz):  # the offsets are differences of positions
            squared, index = ops.knn(centers, xyz, min(_BLENDED, int(centers.shape[1])))
            closeness = 1 / (squared + _NEAR**2)
            weights = closeness / closeness.sum(2, keepdim=True)
            directions = self.directions.weight * _OFFSET_GAIN
            at_origin = values - slopes * F.linear(centers, directions)
            blended = ops.neighbor_sum(at_origin, index, weights).addcmul(
                ops.neighbor_sum(slopes, index, weights), F.linear(xyz, directions)
            )
        return self.refinement(self.blended(blended))
