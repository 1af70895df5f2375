"""A hook that the distributed tests import into their ranks."""

import atexit
import os
import sys
from pathlib import Path

import torch
from mmengine.hooks import Hook

from adaptpoint.registry import HOOKS


@atexit.register  # before the runner's own, so it runs after
def fail_if_gloo_outlives_a_finished_job():
    if hasattr(sys, "last_value"):  # it is failing already
        return
    if any("pt_gloo" in path.read_text() for path in Path("/proc/self/task").glob("*/comm")):
        os._exit(4)


@HOOKS.register_module()
class SpyHook(Hook):
    def __init__(self, dies=False):
        self.dies = dies

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        if self.dies and runner.rank == 1:
            os._exit(3)

    def after_train(self, runner):
        method = runner.train_loop.method
        seen = {
            "weights": runner.model.state_dict()
            | {f"method.{key}": values for key, values in method.own_state().items()},
            "draw": torch.rand(3),
            "lr": runner.optim_wrapper["imitator"].get_lr(),
        }
        torch.save(
            seen | {"imitated": method.last_imitation.xyz},
            f"{runner.work_dir}/rank{runner.rank}.spy",
        )
