"""Trains a `PolicyImitator` on the losses that the model's own step computes anyway."""

from typing import Any

from torch import Tensor

from ...batch import Batch, label_mixture, xyz_of
from ...errors import require
from ...registry import MODELS
from ..adaptpoint import ImitatingMethod
from ..method import Log
from ..parts import Part, build_part
from ..task import TaskModel
from .imitator import Trial

_UNMIXED = 0.9  # with less of its own label, a cloud's loss says more about its partner


@MODELS.register_module()
class PolicyAugmentation(ImitatingMethod):
    """Keeps each cloud's corruption as hard as the model can learn from.

    A cloud's difficulty is 1 − exp(−e), where e is its loss less the batch's lowest. The imitator
    makes those draws likelier whose difficulty was near `target` (REINFORCE). So there is no
    discriminator and no second pass through the model, and nothing need be differentiable.

    Args:
        model: Any task model.
        imitator: The network, or its config; by default a `PolicyImitator`.
        target: The difficulty to aim at, between 0 and 1.
        moderation: The weight that keeps each strength away from zero and from its limit.
        learns: False keeps the imitator as it was initialised.
        **options: Those of `ImitatingMethod` and `Method`.
    """

    def __init__(
        self,
        model: TaskModel,
        imitator: Part | None = None,
        target: float = 0.35,
        moderation: float = 0.06,
        learns: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(model, build_part(imitator or {}, type="PolicyImitator"), **options)
        require(0 < target < 1, f"target must lie between 0 and 1, not {target}")
        require(moderation >= 0, f"moderation must not be negative: {moderation}")
        self.target, self.moderation, self.learns = target, moderation, learns
        self.imitator.requires_grad_(learns)

    def train_step(self, data: Batch, optim_wrapper: Any) -> Log:
        clean = self.clean_batch(data)
        trial = self.imitator.trial(xyz_of(clean))  # type: ignore[operator]
        batch = self.for_model(self.applied(trial.imitation, clean))
        with optim_wrapper["model"].optim_context(self.model):
            losses = self.model.losses(batch)
        optim_wrapper["model"].update_params(losses.mean())
        losses = losses.detach()
        if self.learns:
            optim_wrapper["imitator"].update_params(self.imitator_loss(trial, batch, losses))
        return {"loss": losses.mean(), **self.describe_imitation()}

    def imitator_loss(self, trial: Trial, batch: Batch, losses: Tensor) -> Tensor:
        """Its gradient improves the imitator, given the model's (B,) losses on the `batch`."""
        difficulty = 1 - (losses.min() - losses).exp()
        counts = (label_mixture(batch)[1][:, 0] > _UNMIXED).to(losses.dtype)
        misses = _standardized((difficulty - self.target).square(), counts)
        return (misses * trial.log_likelihood - self.moderation * counts * trial.moderation).mean()


def _standardized(values: Tensor, counts: Tensor) -> Tensor:
    """To mean 0 and variance 1 over the (B,) values whose `counts` is 1. The others become 0."""
    total = counts.sum().clamp_min(1)
    centered = (values - (values * counts).sum() / total) * counts
    return centered / (centered.square().sum() / total).sqrt().clamp_min(1e-8)
