from collections.abc import Sequence
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from ...batch import CLOUD_LABELS, Batch, per_point_keys, xyz_of
from ...errors import require
from ...registry import MODELS
from ..method import Log, frozen
from ..parts import Part, build_part
from ..task import TaskModel
from .imitating import ImitatingMethod
from .losses import adversarial_loss, discriminator_loss, feedback_loss


@MODELS.register_module()
class AdaptPoint(ImitatingMethod):
    """Trains an imitator, a discriminator and a model together (Wang et al. 2023).

    The imitator's loss is the adversarial loss plus λ times the feedback loss (Eq. 9). Without
    both, it stays as it was initialised.

    Args:
        model: Any task model.
        imitator: The network, or its config, that corrupts clouds; by default `Imitator`.
        discriminator: The network, or its config, that judges them; by default `Discriminator`.
        feedback_weight: λ. At 0 the feedback loss is off.
        adversarial: Whether there is a discriminator, and its loss.
        beta: How many times the clean loss the imitated clouds' loss should be: one value, or those
            of the first and the last step, with a straight line between them.
        per_cloud_feedback: Gives each cloud its own unsmoothed target, which is not the paper's
            method. Label smoothing keeps the clean loss so high that β times it is out of reach.
        **options: Those of `ImitatingMethod` and `Method`.
    """

    beta: Tensor

    def __init__(
        self,
        model: TaskModel,
        imitator: Part | None = None,
        discriminator: Part | None = None,
        feedback_weight: float = 1,
        adversarial: bool = True,
        beta: float | Sequence[float] = (2, 3),
        per_cloud_feedback: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(model, build_part(imitator or {}, type="Imitator"), **options)
        require(feedback_weight >= 0, f"feedback_weight must not be negative: {feedback_weight}")
        self.discriminator = (
            build_part(discriminator or {}, type="Discriminator") if adversarial else None
        )
        # Without batch norms, one pass over both batches equals a pass over each.
        layers = self.discriminator.modules() if self.discriminator is not None else ()
        self.judges_together = not any(isinstance(layer, _BatchNorm) for layer in layers)
        self.feedback_weight, self.per_cloud_feedback = feedback_weight, per_cloud_feedback
        self.first_beta, self.last_beta = beta if isinstance(beta, Sequence) else (beta, beta)
        self.register_buffer("beta", torch.tensor(float(self.first_beta)), persistent=False)

    def set_progress(self, progress: float) -> None:
        self.beta.fill_(self.first_beta + (self.last_beta - self.first_beta) * progress)

    def train_step(self, data: Batch, optim_wrapper: Any) -> Log:
        clean = self.clean_batch(data)
        imitated, log = self.update_imitator(clean, optim_wrapper["imitator"])
        if self.discriminator is not None:
            log |= self.update_discriminator(clean, imitated, optim_wrapper["discriminator"])
        log |= {"beta": self.beta.clone(), **self.describe_imitation()}
        return self.update_model(self.for_model(imitated), optim_wrapper) | log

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
            with frozen(self.model, evaluating=True):
                clean_loss, imitated_loss = self._difficulties(clean, imitated)
            log["loss_feedback"] = feedback_loss(imitated_loss, clean_loss, self.beta).mean()
            log["loss_ratio"] = imitated_loss.mean() / clean_loss.mean().clamp_min(1e-8)
            loss = loss + self.feedback_weight * log["loss_feedback"]
        if self.discriminator is not None:
            with frozen(self.discriminator):
                log["loss_adversarial"] = adversarial_loss(self.discriminator(xyz_of(imitated)))
            loss = loss + log["loss_adversarial"]
        return loss, {name: value.detach() for name, value in log.items()}

    def _difficulties(self, clean: Batch, imitated: Batch) -> Sequence[Tensor]:
        """The model's loss on each batch: one for each cloud, or their mean."""

        def losses(batch: Batch) -> Tensor:
            batch = self.model.data_preprocessor.front_end(batch)  # no cloud comes without it
            return self.model.losses(batch, smoothed=not self.per_cloud_feedback)

        if clean["points"].is_cuda:  # a pass's launches cost more than a needless gradient does
            keys = [*per_point_keys(clean), *(key for key in CLOUD_LABELS if key in clean)]
            joined = {key: torch.cat([clean[key], imitated[key]]) for key in keys}
            of_both = losses(clean | joined).unflatten(0, (2, -1))
        else:
            of_both = torch.stack([losses(clean), losses(imitated)])
        of_clean, of_imitated = of_both if self.per_cloud_feedback else of_both.mean(1)
        return of_clean.detach(), of_imitated

    def update_discriminator(self, clean: Batch, imitated: Batch, optimizer: OptimWrapper) -> Log:
        assert self.discriminator is not None
        with optimizer.optim_context(self.discriminator):
            clouds = xyz_of(clean), xyz_of(imitated)
            if self.judges_together:
                loss = discriminator_loss(*self.discriminator(torch.cat(clouds)).chunk(2))
            else:
                loss = discriminator_loss(*map(self.discriminator, clouds))
        optimizer.update_params(loss)
        return {"loss_discriminator": loss.detach()}
