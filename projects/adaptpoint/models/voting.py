import math
from typing import Any

import torch
from mmengine.model import BaseTTAModel

from ..batch import Batch, rotate_clouds, take_points, xyz_of
from ..errors import require
from ..geometry import frames
from ..geometry.draws import fixed_permutation
from ..registry import MODELS
from .classifier import Classifier


@MODELS.register_module()
class VotingTTA(BaseTTAModel):
    """RSMix's multi-view evaluation: the mean logits of `views` even turns about the up axis.

    Each view has its own fixed order of the points, so a cloud's result never varies.

    Args:
        module: The `Classifier` that votes.
        views: The number of turns.
    """

    module: Any

    def __init__(self, module: Any, views: int = 12) -> None:
        super().__init__(module)
        require(views > 0, f"views must be positive, not {views}")
        require(isinstance(module, Classifier), "only classifiers can vote")
        self.views = views

    def test_step(self, data: Any) -> Any:
        predictions = []
        for batch in self.module.data_preprocessor.test_batches(data):
            votes = [
                self.module(**self._turned(batch, view), mode="predict")
                for view in range(self.views)
            ]
            predictions += self.merge_preds(list(zip(*votes, strict=True)))
        return predictions

    def _turned(self, batch: Batch, view: int) -> Batch:
        xyz = xyz_of(batch)
        angles = torch.zeros_like(xyz[:, 0])
        angles[:, frames.UP] = 2 * math.pi * view / self.views
        order = fixed_permutation(xyz.shape[1], view).to(xyz.device).expand(len(xyz), -1)
        return take_points(rotate_clouds(batch, angles), order) if view else batch

    def merge_preds(self, data_samples_list: Any) -> Any:
        """Novelty is that of the first view, which is not turned."""
        return [
            votes[0] | {"logits": sum(vote["logits"] for vote in votes) / len(votes)}
            for votes in data_samples_list
        ]
