"""What all methods do that put an imitator between the data and the model."""

from typing import Any

import torch
from mmengine.utils import apply_to
from torch import Tensor, nn

from ...batch import Batch, take_points, unlabel_points, warp_clouds, with_xyz, xyz_of
from ...geometry.frames import normalize
from ...geometry.resampling import rows_among
from ..method import Log, Method, frozen
from ..task import TaskModel
from .imitator import Imitation


class ImitatingMethod(Method):
    """Trains a model on the clouds of an imitator. A subclass writes `train_step`.

    Args:
        model: Any task model.
        imitator: Maps (B, N, 3) clouds in the unit ball to an `Imitation`.
        pile: Whether the model gets masked points at the origin. Otherwise they are removed, and
            the others repeat in their place.
        **options: Those of `Method`.
    """

    def __init__(
        self, model: TaskModel, imitator: nn.Module, pile: bool = False, **options: Any
    ) -> None:
        super().__init__(model, **options)
        self.imitator, self.pile = imitator, pile
        self.last_imitation: Imitation | None = None  # detached

    def clean_batch(self, data: Batch) -> Batch:
        """A loader's batch as the imitator gets it: in the unit ball, whatever came before."""
        clean = self.model.data_preprocessor.prepare(data)
        return with_xyz(clean, normalize(xyz_of(clean)))

    def imitate(self, clean: Batch) -> Batch:
        """Corrupt a batch. Channels stay with their points, and masked points lose their labels."""
        return self.applied(self.imitator(xyz_of(clean)), clean)

    def applied(self, imitation: Imitation, clean: Batch) -> Batch:
        """The `clean` batch under an imitation of it, which becomes `last_imitation`."""
        self.last_imitation = apply_to(imitation, torch.is_tensor, Tensor.detach)
        imitated = warp_clouds(clean, imitation.xyz, imitation.warp)
        if imitation.keep is None:
            return imitated
        return unlabel_points(imitated, imitation.keep[..., 0] == 0)

    def for_model(self, imitated: Batch) -> Batch:
        """The batch of the last imitation as the model trains on it."""
        assert self.last_imitation is not None
        if not self.pile and (keep := self.last_imitation.keep) is not None:
            imitated = take_points(imitated, rows_among(keep[..., 0] > 0))
        return self.model.data_preprocessor.augment(imitated)

    def training_batch(self, data: Batch) -> Batch:
        with frozen(self.imitator):
            return self.for_model(self.imitate(self.clean_batch(data)))

    def describe_imitation(self) -> Log:
        """The means of what the imitator last chose."""
        assert self.last_imitation is not None
        return {name: values.mean() for name, values in self.last_imitation.choices().items()}
