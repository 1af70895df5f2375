"""The networks that decide how to corrupt a cloud (sections 3.1.1 and 3.1.2 of the paper)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from ... import ops
from ...errors import require
from ...geometry.deformation import Deformation
from ..layers import NO_ACTIVATION, Dense, FeaturePropagation, Level, Linear
from .extractor import NEIGHBORS


class Interaction(nn.Module):
    """Residual multi-head attention across points, with a position embedding (Eq. 2 and 3).

    Args:
        width: That of the (B, N, width) features, in and out.
        heads: The number of attention heads.
    """

    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.position = Dense(3, width, NO_ACTIVATION, bias=True)
        self.qkv = Linear(width, 3 * width, bias=False)
        self.output = Dense(width, width, NO_ACTIVATION, bias=True)
        self.heads = heads

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        position = self.position(xyz - xyz.mean(1, keepdim=True))
        qkv = self.qkv(features).unflatten(2, (3, -1)) + position[:, :, None]
        attended = ops.attention(*qkv.unflatten(3, (self.heads, -1)).permute(2, 0, 3, 1, 4))
        return features + self.output(attended.transpose(1, 2).flatten(2))


def _with_summary(local: Tensor, summarized: Tensor) -> Tensor:
    """Append the max over the points of `summarized` to every point's `local` features."""
    summary = summarized.amax(1, keepdim=True).expand(-1, local.shape[1], -1)
    return torch.cat([local, summary], -1)


class DeformationController(nn.Module):
    """Predicts a rotation, a scaling and a shift for each anchor (Eq. 1 to 5).

    Args:
        width: That of the coarsest level's features.
        anchors: Their number. They are the cloud's first farthest points.
        max_degrees: The largest turn about each axis.
        max_scale: The largest stretch along each axis. The smallest is 1.
        max_shift: The largest shift along each axis.
    """

    def __init__(
        self,
        width: int,
        anchors: int = 4,
        max_degrees: float = 10,
        max_scale: float = 3,
        max_shift: float = 0.25,
    ) -> None:
        super().__init__()
        require(anchors > 0, f"anchors must be positive, not {anchors}")
        self.interaction = Interaction(width)
        self.summary = Dense(3, width, NO_ACTIVATION)
        self.prediction = Dense(2 * width, 9, NO_ACTIVATION)
        self.anchors, self.max_angle = anchors, math.radians(max_degrees)
        self.max_scale, self.max_shift = max_scale, max_shift

    def forward(self, levels: list[Level]) -> Deformation:
        xyz, top = levels[0].xyz, levels[-1]
        anchors = levels[1].xyz[:, : self.anchors]  # that level is in farthest-point order
        if anchors.shape[1] < self.anchors:
            anchors = ops.gather(xyz, ops.farthest_point_sample(xyz, self.anchors))
        _, nearest = ops.knn(top.xyz, anchors, min(NEIGHBORS, top.xyz.shape[1]))
        local = self.interaction(anchors, ops.neighbor_max(top.features, nearest))
        controls = self.prediction(_with_summary(local, self.summary(anchors)))
        angles, scales, shifts = controls.to(xyz.dtype).chunk(3, -1)
        return Deformation(
            anchors,
            self.max_angle * angles.tanh(),
            1 + (self.max_scale - 1) * scales.sigmoid(),
            self.max_shift * shifts.tanh(),
        )


class MaskController(nn.Module):
    """Decides which points to keep (Eq. 6). Returns (B, N, 1) ones and zeros that pass gradient.

    Args:
        widths: Those of the levels' features, finest first.
        temperature: That of the Gumbel-softmax. It shapes only the gradient.
        heads: Those of the attention across all points.
    """

    def __init__(self, widths: list[int], temperature: float = 0.1, heads: int = 4) -> None:
        super().__init__()
        self.decoder = nn.ModuleList(
            FeaturePropagation(fine, coarse, fine, power=1) for fine, coarse in pairwise(widths)
        )
        self.interaction = Interaction(widths[0], heads)
        self.local = Dense(widths[0], 3, NO_ACTIVATION)
        self.summary = Dense(widths[-1], 3, NO_ACTIVATION)
        self.prediction = Dense(6, 2, NO_ACTIVATION)
        self.temperature = temperature

    def logits(self, levels: list[Level]) -> Tensor:
        """(B, N, 2): keep, mask."""
        decoded = levels[-1]
        for fine, propagate in zip(levels[-2::-1], reversed(self.decoder), strict=True):
            decoded = Level(fine.xyz, propagate(fine, decoded))
        local = self.local(self.interaction(*decoded))
        return self.prediction(_with_summary(local, self.summary(levels[-1].features)))

    def forward(self, levels: list[Level]) -> Tensor:
        keep, mask = self.logits(levels).to(levels[0].xyz.dtype).chunk(2, -1)
        # A hard Gumbel-softmax over two choices: the difference of two Gumbel draws is logistic.
        margin = keep - mask + torch.rand_like(keep).logit(eps=1e-7)
        soft = (margin / self.temperature).sigmoid()
        hard = (margin > 0).to(soft.dtype)
        return hard + (soft - soft.detach())  # the hard value, with the soft one's gradient
