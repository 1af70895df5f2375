from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ..batch import Batch, with_xyz, xyz_of
from ..errors import require
from ..models.method import LearnedAugmentation, frozen
from ..models.task import ModelConfig
from ..registry import MODELS
from .distances import within


@MODELS.register_module()
class AdversarialTraining(LearnedAugmentation):
    """Trains on batches of which a `share` has been attacked by projected gradient ascent.

    In `steps` steps, each point moves by at most `reach`. The published comparison does not say
    how its adversarial training was done, so this is a variant of our own.
    """

    def __init__(
        self,
        task: ModelConfig,
        reach: float = 0.05,
        steps: int = 5,
        share: float = 0.5,
        data_preprocessor: ModelConfig | None = None,
    ) -> None:
        super().__init__(task, data_preprocessor)
        require(
            reach > 0 and steps > 0 and 0 < share <= 1,
            "needs reach > 0, steps > 0 and 0 < share <= 1",
        )
        self.reach, self.steps, self.share = reach, steps, share

    def train_step(self, data: Any, optim_wrapper: Any) -> dict[str, Tensor]:
        batch = self.data_preprocessor(data, True)
        count = max(1, round(self.share * len(batch["points"])))
        with optim_wrapper.optim_context(self.task):
            attacked = self.attack({key: values[:count] for key, values in batch.items()})
        with optim_wrapper.optim_context(self.task):  # anew, or autocast would reuse frozen weights
            loss = self.task.loss(with_xyz(batch, torch.cat([attacked, xyz_of(batch)[count:]])))
        optim_wrapper.update_params(loss)
        return {"loss": loss.detach()}

    def attack(self, batch: Batch) -> Tensor:
        clean = xyz = xyz_of(batch)
        with frozen(self.task, evaluating=True):
            for _ in range(self.steps):
                xyz = xyz.detach().requires_grad_()
                (gradient,) = torch.autograd.grad(self.task.loss(with_xyz(batch, xyz)), xyz)
                moved = xyz.detach() + 2 * self.reach / self.steps * F.normalize(gradient, dim=-1)
                xyz = clean + within(moved - clean, self.reach)
        return xyz
