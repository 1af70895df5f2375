"""The published recipes' schedules that mmengine lacks."""

from statistics import fmean
from typing import Any

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.logging import MessageHub
from mmengine.optim import ReduceOnPlateauLR, StepLR
from torch import nn

from ..registry import HOOKS, PARAM_SCHEDULERS


@PARAM_SCHEDULERS.register_module()
class FlooredStepLR(StepLR):
    """`StepLR` that stops falling at `floor`."""

    def __init__(self, optimizer: Any, floor: float, **options: Any) -> None:
        self.floor = floor
        super().__init__(optimizer, **options)

    def _get_value(self) -> list[float]:
        return [max(value, self.floor) for value in super()._get_value()]


@PARAM_SCHEDULERS.register_module()
class TrainingPlateauLR(ReduceOnPlateauLR):
    """Lowers the rate when an epoch's mean training loss stops improving.

    It needs no validation.
    """

    need_val_args = False

    def __init__(self, optimizer: Any, **options: Any) -> None:
        super().__init__(optimizer, monitor="loss", rule="less", **options)

    def step(self, metrics: Any = None) -> None:
        hub = MessageHub.get_current_instance()
        steps = hub.get_info("max_iters") // hub.get_info("max_epochs")
        own = float(hub.get_scalar("train/loss").mean(steps))
        super().step({"loss": fmean(all_gather_object(own))})


@HOOKS.register_module()
class NormMomentumHook(Hook):
    """Halves the batch norms' momentum each `step_size` steps, from `start` down to `floor`."""

    def __init__(self, step_size: int, start: float = 0.5, floor: float = 0.01) -> None:
        self.step_size, self.start, self.floor = step_size, start, floor

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if batch_idx == 0 or runner.iter % self.step_size == 0:
            momentum = max(self.start * 0.5 ** (runner.iter // self.step_size), self.floor)
            for module in runner.model.modules():
                if isinstance(module, nn.BatchNorm1d | nn.SyncBatchNorm):
                    module.momentum = momentum
