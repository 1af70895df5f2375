import math
from typing import Any

import torch
from mmengine.hooks import LoggerHook, RuntimeInfoHook

from ...errors import NonFiniteError
from ...registry import HOOKS


@HOOKS.register_module()
class LossWatchHook(RuntimeInfoHook):
    """Records each step's outputs, and stops the run when one is not finite.

    Reading a value from a GPU waits for it, so there the outputs are read together, when a log
    line is due or the epoch ends. No checkpoint is written in between.
    """

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        self.pending: list[tuple[str, torch.Tensor]] = []
        intervals = [hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)]
        self.interval = min(intervals, default=50)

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

    def _record(self, runner: Any) -> None:
        pending, self.pending = self.pending, []
        for name, tensor in pending:
            if not math.isfinite(value := tensor.item()):
                raise NonFiniteError(f"{name} is {value}, not finite")
            runner.message_hub.update_scalar(f"train/{name}", value)
