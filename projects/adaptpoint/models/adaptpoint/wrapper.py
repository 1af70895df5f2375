from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmengine.utils import apply_to
from torch import Tensor

from ...batch import Batch, unlabel_points, with_xyz, xyz_of
from ...errors import require
from ...registry import MODELS
from ..method import LearnedAugmentation, frozen
from ..task import ModelConfig
from .imitator import Imitation
from .losses import adversarial_loss, discriminator_loss, feedback_loss

Log = dict[str, Tensor]


@MODELS.register_module()
class AdaptPoint(LearnedAugmentation):
    """Trains an imitator, a discriminator and a task model together (Wang et al. 2023).

    The imitator's loss is the adversarial loss plus `feedback_weight` (λ) times the feedback loss
    (Eq. 9). `feedback_weight=0` and `adversarial=False` each switch one off; without both, the
    imitator stays as it was initialised.

    Label smoothing keeps the clean loss so high that β times it is out of reach. With
    `per_cloud_feedback`, which is not the paper's method, each cloud has its own unsmoothed target.
    """

    beta: Tensor

    def __init__(
        self,
        task: ModelConfig,
        imitator: ModelConfig | None = None,
        discriminator: ModelConfig | None = None,
        feedback_weight: float = 1,
        adversarial: bool = True,
        per_cloud_feedback: bool = False,
        beta: float = 2,
        data_preprocessor: ModelConfig | None = None,
    ) -> None:
        super().__init__(task, data_preprocessor)
        require(feedback_weight >= 0, f"feedback_weight must not be negative: {feedback_weight}")
        self.imitator = MODELS.build({"type": "Imitator", **(imitator or {})})
        self.discriminator = (
            MODELS.build({"type": "Discriminator", **(discriminator or {})})
            if adversarial
            else None
        )
        self.feedback_weight, self.per_cloud_feedback = feedback_weight, per_cloud_feedback
        self.register_buffer("beta", torch.tensor(float(beta)))
        self.last_imitation: Imitation | None = None  # for hooks

    def train_step(self, data: Any, optim_wrapper: Any) -> Log:
        clean = self.data_preprocessor.prepare(data)
        imitated, log = self.update_imitator(clean, optim_wrapper["imitator"])
        if self.discriminator is not None:
            log |= self.update_discriminator(clean, imitated, optim_wrapper["discriminator"])
        return self.update_task(imitated, optim_wrapper["task"]) | log

    def imitate(self, clean: Batch) -> Batch:
        """Corrupt a batch. Channels stay with their points, and masked points lose their labels."""
        imitation = self.imitator(xyz_of(clean))
        self.last_imitation = apply_to(imitation, torch.is_tensor, Tensor.detach)
        imitated = with_xyz(clean, imitation.xyz)
        if imitation.keep is None:
            return imitated
        return unlabel_points(imitated, imitation.keep[..., 0] == 0)

    def update_imitator(self, clean: Batch, optimizer: OptimWrapper) -> tuple[Batch, Log]:
        """Returns the imitated batch, detached, and the losses."""
        learns = self.discriminator is not None or self.feedback_weight > 0
        with optimizer.optim_context(self.imitator), torch.set_grad_enabled(learns):
            imitated = self.imitate(clean)
            loss, log = self.imitator_loss(clean, imitated)
        if learns:
            optimizer.update_params(loss)
        return {**imitated, "points": imitated["points"].detach()}, log

    def imitator_loss(self, clean: Batch, imitated: Batch) -> tuple[Tensor, Log]:
        loss, log = torch.zeros_like(self.beta), {}
        if self.feedback_weight:
            with frozen(self.task, evaluating=True):
                clean_loss, imitated_loss = self._difficulty(clean), self._difficulty(imitated)
            log["loss_feedback"] = feedback_loss(imitated_loss, clean_loss, self.beta).mean()
            log["loss_ratio"] = imitated_loss.mean() / clean_loss.mean().clamp_min(1e-8)
            loss = loss + self.feedback_weight * log["loss_feedback"]
        if self.discriminator is not None:
            with frozen(self.discriminator):
                log["loss_adversarial"] = adversarial_loss(self.discriminator(xyz_of(imitated)))
            loss = loss + log["loss_adversarial"]
        return loss, {name: value.detach() for name, value in log.items()}

    def _difficulty(self, batch: Batch) -> Tensor:
        if self.per_cloud_feedback:
            return self.task.losses(batch, smoothed=False)
        return self.task.loss(batch)

    def update_discriminator(self, clean: Batch, imitated: Batch, optimizer: OptimWrapper) -> Log:
        assert self.discriminator is not None
        with optimizer.optim_context(self.discriminator):
            loss = discriminator_loss(
                self.discriminator(xyz_of(clean)), self.discriminator(xyz_of(imitated))
            )
        optimizer.update_params(loss)
        return {"loss_discriminator": loss.detach()}

    def update_task(self, imitated: Batch, optimizer: OptimWrapper) -> Log:
        batch = self.data_preprocessor.augment(imitated)
        with optimizer.optim_context(self.task):
            loss = self.task.loss(batch)
        optimizer.update_params(loss)
        return {"loss": loss.detach()}
