from typing import Any

import torch
from torch import Tensor

from ..batch import Batch, label_mixture
from ..errors import require
from ..registry import MODELS
from .classifier import Classifier


@MODELS.register_module()
class PointwiseClassifier(Classifier):
    """A classifier whose head must also name the class from each point of the coarsest level.

    Every part of an object then carries its own evidence, which helps when others are missing.

    Args:
        point_weight: That of the points' mean loss, beside the whole cloud's.
        second_pass: Whether testing averages the logits with those of the cloud mirrored in x.
            Train with `RandomMirror` for that.
        options: As in `Classifier`. The last level must be as wide as the pooled features.
    """

    def __init__(self, point_weight: float = 1, second_pass: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.backbone.require_levels("PointwiseClassifier")
        require(
            self.backbone.level_channels[-1] == self.backbone.out_channels
            and not self.mean_pooling,
            "PointwiseClassifier gives the last level's points to the head, so they must be as "
            "wide as the pooled features, and mean_pooling must be off",
        )
        self.point_weight, self.second_pass = point_weight, second_pass

    def logits(self, batch: Batch) -> Tensor:
        if self.training or not self.second_pass:
            return super().logits(batch)
        reversed_rows = batch["points"].flip(1)  # so that the backbone samples other points
        mirrored = torch.cat([-reversed_rows[..., :1], reversed_rows[..., 1:]], 2)
        if torch.jit.is_tracing():  # an exported graph samples one cloud at a time
            first, second = super().logits(batch), super().logits({"points": mirrored})
        else:
            both = torch.cat([batch["points"], mirrored])
            first, second = super().logits({"points": both}).chunk(2)
        return (first + second) / 2

    def losses(self, batch: Batch, smoothed: bool = True) -> Tensor:
        encoding = self.backbone(batch["points"])
        features = encoding.levels[-1].features
        labels, weights = (
            values[:, None].expand(-1, features.shape[1], -1).flatten(0, 1)
            for values in label_mixture(batch)
        )
        targets = {"mix_labels": labels, "mix_weights": weights}
        of_points = self.head.losses(self.head(features.flatten(0, 1)), targets, smoothed)
        of_clouds = self.head.losses(self.classify(encoding), batch, smoothed)
        of_points = of_points.unflatten(0, features.shape[:2]).mean(1)
        return of_clouds + self.point_weight * of_points + encoding.penalty
