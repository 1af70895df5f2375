"""The published recipes' schedules that mmengine lacks."""

from statistics import fmean
from typing import Any

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.logging import MessageHub
from mmengine.optim import ReduceOnPlateauLR, StepLR
from torch.nn.modules.batchnorm import _BatchNorm

from ..registry import HOOKS, PARAM_SCHEDULERS


@PARAM_SCHEDULERS.register_module()
class FlooredStepLR(StepLR):
    """`StepLR` that stops falling.

    Args:
        optimizer: The runner gives it.
        floor: The lowest rate.
        **options: Those of mmengine's `StepLR`, such as `step_size` and `gamma`.
    """

    def __init__(self, optimizer: Any, floor: float, **options: Any) -> None:
        self.floor = floor
        super().__init__(optimizer, **options)

    def _get_value(self) -> list[float]:
        return [max(value, self.floor) for value in super()._get_value()]


@PARAM_SCHEDULERS.register_module()
class TrainingPlateauLR(ReduceOnPlateauLR):
    """Lowers the rate when an epoch's mean training loss stops improving.

    It needs no validation.

    Args:
        optimizer: The runner gives it.
        **options: Those of mmengine's `ReduceOnPlateauLR`, such as `factor` and `patience`.
    """

    need_val_args = False

    def __init__(self, optimizer: Any, **options: Any) -> None:
        super().__init__(optimizer, monitor="loss", rule="less", **options)

    def step(self, metrics: Any = None) -> None:
        hub = MessageHub.get_current_instance()
        steps = hub.get_info("max_iters") // hub.get_info("max_epochs")
        loss = float(hub.get_scalar("train/loss").mean(steps))
        super().step({"loss": fmean(all_gather_object(loss))})


@HOOKS.register_module()
class NormMomentumHook(Hook):
    """Halves the momentum of the model's batch norms, of any dimension, at even intervals.

    Args:
        step_size: The length of an interval.
        start: The first momentum.
        floor: The lowest.
        by_epoch: Whether `step_size` counts epochs, and not steps.
    """

    def __init__(
        self, step_size: int, start: float = 0.5, floor: float = 0.01, by_epoch: bool = False
    ) -> None:
        self.step_size, self.start, self.floor, self.by_epoch = step_size, start, floor, by_epoch

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if batch_idx == 0 or runner.iter % self.step_size == 0:
            halvings = (runner.epoch if self.by_epoch else runner.iter) // self.step_size
            for module in runner.model.modules():
                if isinstance(module, _BatchNorm):
                    module.momentum = max(self.start * 0.5**halvings, self.floor)
