import random
from typing import Any

import numpy as np
import torch
from mmengine.dist import get_rank
from mmengine.runner import EpochBasedTrainLoop

from ..geometry.draws import derived_seed
from ..registry import LOOPS
from .methods import attach_method
from .optim import each_wrapper
from .replay import ReplayedStep, replayed_step


@LOOPS.register_module()
class SeededTrainLoop(EpochBasedTrainLoop):
    """Trains the model, by the config's `method` if it has one.

    Each epoch depends on nothing but the weights, the optimisers and the run's seed: random state
    is seeded from the epoch and the rank, and accumulated gradients are applied by the epoch's end.
    So a checkpoint needs to hold neither for a run to resume exactly.

    Args:
        runner: mmengine's or ours.
        cuda_graph: Whether to replay each step as a CUDA graph. "auto" does where that is known
            to be safe; see `replayed_step`.
        **options: Those of mmengine's `EpochBasedTrainLoop`, such as `max_epochs`.
    """

    def __init__(self, runner: Any, cuda_graph: bool | str = False, **options: Any) -> None:
        super().__init__(runner, **options)
        self.method, self.cuda_graph = attach_method(runner), cuda_graph
        self.replayed: ReplayedStep | None = None

    @property
    def trainer(self) -> Any:
        return self.runner.model if self.method is None else self.method

    def run(self) -> Any:
        # Only now are the optimisers built, and their states restored.
        self.replayed = replayed_step(self.trainer, self.runner, self.cuda_graph)
        return super().run()

    def run_epoch(self) -> None:
        seed = derived_seed(self.runner.seed, self.epoch, get_rank())
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        for wrapper in each_wrapper(self.runner.optim_wrapper):
            wrapper.initialize_count_status(self.runner.model, 0, len(self.dataloader))
        super().run_epoch()
        if self.replayed is not None:
            self.replayed.forget()  # since hooks may change the networks between epochs

    def run_iter(self, idx: int, data_batch: Any) -> None:
        runner, step = self.runner, {"batch_idx": idx, "data_batch": data_batch}
        runner.call_hook("before_train_iter", **step)
        if self.replayed is None:
            outputs = self.trainer.train_step(data_batch, optim_wrapper=runner.optim_wrapper)
        else:
            outputs = self.replayed(data_batch)
        runner.call_hook("after_train_iter", outputs=outputs, **step)
        self._iter += 1
