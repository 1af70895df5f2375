import math
from statistics import fmean
from typing import Any

import torch
from mmengine.hooks import LoggerHook, RuntimeInfoHook

from ...errors import NonFiniteError
from ...evaluation.curves import TRAINING_LOSS, VALIDATION, recorded_curves, with_point
from ...registry import HOOKS
from .record import RunRecordHook


@HOOKS.register_module()
class LossWatchHook(RuntimeInfoHook):
    """Records each step's outputs, and stops the run when one is not finite.

    Reading a value from a GPU waits for it, so there the outputs are read together, when a log
    line is due or the epoch ends. No checkpoint is written in between.

    Each epoch's mean loss and validation score go into the run's record, under `curves`.
    """

    _loaded_curves: Any = None

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self._loaded_curves = recorded_curves(checkpoint["meta"])

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        self.pending: list[tuple[str, torch.Tensor]] = []
        intervals = [hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)]
        self.interval = min(intervals, default=50)
        self.losses: list[float] = []  # of this epoch
        if runner._resume and self._loaded_curves:
            _meta(runner)["curves"] = self._loaded_curves

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self.pending += [(name, torch.as_tensor(value).detach()) for name, value in outputs.items()]
        if (
            all(value.is_cpu for _, value in self.pending)
            or self.every_n_inner_iters(batch_idx, self.interval)
            or self.end_of_epoch(runner.train_dataloader, batch_idx)
        ):
            self._record(runner)

    def after_train_epoch(self, runner: Any) -> None:
        losses, self.losses = self.losses, []
        if losses:
            _plot(runner, TRAINING_LOSS, runner.epoch + 1, fmean(losses))

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        super().after_val_epoch(runner, metrics)
        name, score = next(iter((metrics or {}).items()), ("", None))
        if isinstance(score, int | float) and runner.message_hub.get_info("epoch") is not None:
            _plot(runner, VALIDATION + name.replace("_", " "), runner.epoch, score)

    def _record(self, runner: Any) -> None:
        pending, self.pending = self.pending, []
        for name, tensor in pending:
            if not math.isfinite(value := tensor.item()):
                raise NonFiniteError(f"{name} is {value}, not finite")
            runner.message_hub.update_scalar(f"train/{name}", value)
            if name == "loss":
                self.losses.append(value)


def _meta(runner: Any) -> dict[str, Any]:
    """The run's record, or a spare dict if the runner keeps none."""
    records = (hook.meta for hook in runner.hooks if isinstance(hook, RunRecordHook))
    return next(records, None) or {}


def _plot(runner: Any, name: str, epoch: int, value: float) -> None:
    meta = _meta(runner)
    meta["curves"] = with_point(recorded_curves(meta), name, epoch, value)
