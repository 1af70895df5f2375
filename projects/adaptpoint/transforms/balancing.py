"""Gives rare parts their share of a segmenter's loss."""

import torch

from ..batch import Batch, unlabel_points, xyz_of
from ..errors import require
from ..geometry.draws import Draws
from ..registry import TRANSFORMS
from .base import CloudTransform


@TRANSFORMS.register_module()
class BalanceParts(CloudTransform):
    """Takes the labels from random points of each cloud's larger parts. No point moves or goes.

    A segmenter's loss is a mean over the labelled points, so this weighs the parts, for any model.

    Args:
        balance: From 0, where a part's weight follows its size, to 1, where all weigh the same.
        smallest: A part with less than this share of its cloud weighs as much per point as one
            with this share, so that a few mislabelled points do not silence the others.
    """

    def __init__(self, balance: float = 0.25, smallest: float = 0.01) -> None:
        require(
            0 <= balance <= 1 and 0 < smallest <= 1,
            "BalanceParts needs 0 <= balance <= 1 and 0 < smallest <= 1",
        )
        self.balance, self.smallest = balance, smallest

    def apply(self, batch: Batch) -> Batch:
        require("part" in batch, "BalanceParts needs a part for each point")
        parts = batch["part"].contiguous()
        ordered, size = parts.sort(1).values, parts.shape[1]
        sizes = torch.searchsorted(ordered, parts, right=True) - torch.searchsorted(ordered, parts)
        shares = sizes.masked_fill(parts < 0, size) / size
        rarest = shares.amin(1, keepdim=True).clamp_min(self.smallest)
        kept = (rarest / shares) ** self.balance
        return unlabel_points(batch, Draws(xyz_of(batch)).uniform(*parts.shape) >= kept)
