"""Test-time adaptation: ways for a model to learn from the unlabelled clouds that it is given."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from ..batch import Batch
from ..errors import NonFiniteError, require
from ..models import TaskModel
from ..registry import ADAPTATIONS

AdaptationConfig = str | Mapping[str, Any]  # a registered name, or a dict with it as `type`


class Adaptation:
    """A subclass writes `adapt`, and is registered in `ADAPTATIONS` by the name for `--adapt`.

    Each split gets a new one, and a new copy of the model, so neither needs resetting.

    Args:
        batch_size: The clouds that it sees at a time. The score depends on this.
    """

    def __init__(self, batch_size: int = 32) -> None:
        require(
            isinstance(batch_size, int) and batch_size > 0,
            f"an adaptation's batch_size must be a positive integer, not {batch_size!r}",
        )
        self.batch_size = batch_size

    def start(self, model: TaskModel) -> None:
        """Prepare a model before a split's first batch, or raise `InputError` if it is unfit."""

    def adapt(self, model: TaskModel, batch: Batch) -> None:
        """Change the model, which then predicts the same batch in evaluation mode.

        Args:
            model: In evaluation mode, with gradients switched on but required of no parameter.
                `model.logits(batch)` runs it.
            batch: Preprocessed, and without labels. A segmenter's has the categories.
        """
        raise NotImplementedError


@ADAPTATIONS.register_module("bn")
class BN(Adaptation):
    """Moves the batch norms' running statistics towards each batch's, as ModelNet40-C does.

    Args:
        batch_size: As in `Adaptation`. A last batch of one cloud is only predicted.
        momentum: The batch's share in the new statistics.
    """

    def __init__(self, batch_size: int = 32, momentum: float = 0.1) -> None:
        super().__init__(batch_size)
        require(batch_size > 1, "batch norms adapt by comparing clouds: use a batch_size over 1")
        require(0 < momentum <= 1, f"momentum must be over 0 and at most 1, not {momentum}")
        self.momentum = momentum

    def start(self, model: TaskModel) -> None:
        self.norms = [module for module in model.modules() if isinstance(module, _BatchNorm)]
        require(self.norms, f"{type(self).__name__} adapts batch norms, but the model has none")
        for norm in self.norms:
            norm.momentum = self.momentum

    @torch.no_grad()
    def adapt(self, model: TaskModel, batch: Batch) -> None:
        if len(batch["points"]) > 1:
            for norm in self.norms:
                norm.train()
            model.logits(batch)


@ADAPTATIONS.register_module("tent")
class TENT(BN):
    """Lowers the entropy of each batch's predictions, by the batch norms' scales and shifts.

    As in ModelNet40-C, the whole model is in training mode, and each batch has a new optimiser.

    Args:
        batch_size, momentum: As in `BN`. The statistics move at every step.
        steps: Those of SGD on each batch, with momentum 0.9.
        lr: Its rate.
    """

    def __init__(
        self, batch_size: int = 32, momentum: float = 0.1, steps: int = 10, lr: float = 1e-3
    ) -> None:
        super().__init__(batch_size, momentum)
        require(
            isinstance(steps, int) and steps > 0, f"steps must be a positive integer, not {steps!r}"
        )
        require(0 < lr < math.inf, f"lr must be positive, not {lr}")
        self.steps, self.lr = steps, lr

    def start(self, model: TaskModel) -> None:
        super().start(model)
        self.learned = [p.requires_grad_() for norm in self.norms for p in norm.parameters()]
        require(self.learned, "TENT adapts the scales of batch norms, but the model's have none")

    def adapt(self, model: TaskModel, batch: Batch) -> None:
        if len(batch["points"]) == 1:
            return
        for module in model.modules():  # `train` would leave a frozen backbone out
            module.training = True
        optimizer = torch.optim.SGD(self.learned, self.lr, momentum=0.9)
        for _ in range(self.steps):
            log_shares = model.logits(batch).float().log_softmax(-1)
            entropy = -(log_shares.exp() * log_shares).sum(-1).mean()
            optimizer.zero_grad()
            entropy.backward()
            optimizer.step()
        if not entropy.isfinite():
            raise NonFiniteError(f"TENT's entropy is not finite at lr={self.lr}")
