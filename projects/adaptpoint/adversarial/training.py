from typing import Any

import torch
from torch import Tensor

from ..batch import Batch, select_clouds, with_xyz, xyz_of
from ..errors import require
from ..models.method import Log, Method, frozen
from ..models.task import TaskModel
from ..registry import MODELS
from .distances import ascended


@MODELS.register_module()
class AdversarialTraining(Method):
    """Trains on batches of which a share has been attacked by projected gradient ascent.

    The published comparison does not say how its adversarial training was done, so this is a
    variant of our own.

    Args:
        model: Any task model.
        reach: The farthest that a point may move.
        steps: The number of steps of the attack.
        share: The share of each batch that is attacked.
        **options: Those of `Method`.
    """

    def __init__(
        self,
        model: TaskModel,
        reach: float = 0.05,
        steps: int = 5,
        share: float = 0.5,
        **options: Any,
    ) -> None:
        super().__init__(model, **options)
        require(
            reach > 0 and steps > 0 and 0 < share <= 1,
            "AdversarialTraining needs reach > 0, steps > 0 and 0 < share <= 1",
        )
        self.reach, self.steps, self.share = reach, steps, share

    def train_step(self, data: Batch, optim_wrapper: Any) -> Log:
        batch = self.model.data_preprocessor(data, True)
        count = max(1, round(self.share * len(batch["points"])))
        # A context apart from the update's, in which autocast would reuse the frozen weights.
        with optim_wrapper["model"].optim_context(self.model):
            attacked = self.attack(select_clouds(batch, slice(count)))
        xyz = torch.cat([attacked, xyz_of(batch)[count:]])
        return self.update_model(with_xyz(batch, xyz), optim_wrapper)

    def attack(self, batch: Batch) -> Tensor:
        """The batch's (B, N, 3) positions, moved to raise the model's loss."""
        clean = xyz = xyz_of(batch)
        with frozen(self.model, evaluating=True):
            for _ in range(self.steps):
                xyz = xyz.detach().requires_grad_()
                (gradient,) = torch.autograd.grad(self.model.loss(with_xyz(batch, xyz)), xyz)
                xyz = ascended(xyz, gradient, 2 * self.reach / self.steps, clean, self.reach)
        return xyz
