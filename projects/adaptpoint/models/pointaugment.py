"""PointAugment (Li et al. 2020), as its authors released it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .. import ops
from ..batch import Batch, turn_directions, with_xyz, xyz_of
from ..errors import require
from ..registry import MODELS
from .adaptpoint import feedback_loss
from .classifier import Classifier
from .layers import ContextDense, Dense, dense_stack, pool_cloud, unstack
from .method import Log, Method, frozen
from .parts import Part, build_part
from .task import TaskModel


def _rotation(quaternions: Tensor) -> Tensor:
    w, x, y, z = F.normalize(quaternions, dim=-1).unbind(-1)
    entries = (
        *(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        *(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        *(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )
    return torch.stack(entries, -1).unflatten(-1, (3, 3))


@MODELS.register_module()
class Augmentor(nn.Module):
    """X′ = X R + D: a rotation of the cloud and a displacement of each point, from shape and noise.

    Each of the two is used on half of the batches.

    Args:
        width: Channels of the shape's feature, and of the noise beside it.
        noise: The deviation of that noise.
    """

    def __init__(self, width: int = 1024, noise: float = 0.02) -> None:
        super().__init__()
        self.early, self.late = dense_stack([3, 64, 64]), dense_stack([64, 128, width])
        self.rotation = nn.Sequential(
            dense_stack([2 * width, width // 2, width // 4]), nn.Linear(width // 4, 4)
        )
        self.fusion = ContextDense(64, 2 * width, width)
        self.displacement = nn.Sequential(
            Dense(width, width // 2), Dense(width // 2, 64), nn.Linear(64, 3)
        )
        self.noise = noise

    def forward(self, xyz: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, N, 3) new positions, and the (B, 3, 3) rotation that is part of them."""
        features = self.early(xyz)
        shape = pool_cloud(unstack(self.late), features)
        context = torch.cat([shape, self.noise * torch.randn_like(shape)], -1)
        turns, displaces = torch.rand(2, device=xyz.device) < 0.5
        no_rotation = torch.eye(1, 4, device=xyz.device)
        quaternions = no_rotation + self.rotation(context).to(xyz.dtype).where(turns, 0)
        displacements = self.displacement(self.fusion(features, context)).where(displaces, 0)
        with ops.without_autocast(xyz):
            rotation = _rotation(quaternions)
            return xyz @ rotation + displacements, rotation


class _Verdict(NamedTuple):
    pooled: Tensor
    logits: Tensor
    losses: Tensor


@MODELS.register_module()
class PointAugment(Method):
    """Trains an augmentor to make each cloud harder, and a classifier on both clouds.

    The harder cloud's loss aims at a ratio that grows with the classifier's confidence.

    Args:
        model: A `Classifier`.
        augmentor: A module that answers as `Augmentor` does, or its config.
        feature_weight: The weight of the loss that gives both clouds the same pooled features.
        **options: Those of `Method`.
    """

    model: Classifier

    def __init__(
        self,
        model: TaskModel,
        augmentor: Part | None = None,
        feature_weight: float = 10,
        **options: Any,
    ) -> None:
        super().__init__(model, **options)
        require(isinstance(model, Classifier), "PointAugment trains classifiers only")
        self.augmentor = build_part(augmentor or {}, type="Augmentor")
        self.feature_weight = feature_weight

    def train_step(self, data: Batch, optim_wrapper: Any) -> Log:
        clean = self.model.data_preprocessor(data, True)
        with optim_wrapper["model"].optim_context(self.model):
            on_clean = self._judge(clean)
        with optim_wrapper["augmentor"].optim_context(self.augmentor), frozen(self.model):
            xyz, rotation = self.augmentor(xyz_of(clean))
            augmented = turn_directions(with_xyz(clean, xyz), rotation[:, None])
            harder = self._judge(augmented).losses
            confidence = on_clean.logits.detach().softmax(1).gather(1, clean["label"][:, None])
            ratio = 1.2 * confidence[:, 0].exp()
            augmentor_loss = (
                harder + feedback_loss(harder, on_clean.losses.detach(), ratio)
            ).mean()
        optim_wrapper["augmentor"].update_params(augmentor_loss)

        with optim_wrapper["model"].optim_context(self.model):
            on_augmented = self._judge({**augmented, "points": augmented["points"].detach()})
            loss = (on_clean.losses + on_augmented.losses).mean()
            loss = loss + self.feature_weight * F.mse_loss(on_augmented.pooled, on_clean.pooled)
        optim_wrapper["model"].update_params(loss)
        return {"loss": loss.detach(), "loss_augmentor": augmentor_loss.detach()}

    def _judge(self, batch: Batch) -> _Verdict:
        encoding = self.model.backbone(batch["points"])
        logits = self.model.classify(encoding)
        losses = self.model.head.losses(logits, batch) + encoding.penalty
        return _Verdict(encoding.pooled, logits, losses)
