import atexit
import copy
import gc
import logging
import os
from pathlib import Path
from typing import Any

import torch
from mmengine import dist, runner
from mmengine.hooks import SyncBuffersHook
from mmengine.logging import MMLogger
from torch import nn

from ..errors import blaming, require
from ..registry import DATASETS, RUNNERS
from .checkpointing import CheckpointingRunner
from .devices import default_device, prepare_process
from .optim import NetworkOptimWrapper, each_wrapper

# mmengine's start-up report and its notes to itself go to the log file only.
_NOT_FOR_THE_CONSOLE = (
    "\n-----",
    "Config:",
    "Hooks will be",
    "Exp name",
    '"FileClient"',
    '"HardDisk',
)


@RUNNERS.register_module()
class AdaptPointRunner(CheckpointingRunner):
    """mmengine's runner, with safe checkpoints, exact resuming, and distribution on CPUs too."""

    @classmethod
    def from_cfg(cls, cfg: Any) -> Any:
        """A head with `num_classes=None` takes the dataset's."""
        cfg = copy.deepcopy(cfg)
        head = cfg["model"].get("task", cfg["model"]).get("head", {})
        if head.get("num_classes", 0) is None:
            dataset = DATASETS.build({**cfg["test_dataloader"]["dataset"], "lazy_init": True})
            head["num_classes"] = len(dataset.classes)
        return super().from_cfg(cfg)

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        prepare_process()
        if self.distributed and not dist.is_distributed() and not torch.cuda.is_available():
            require(
                "RANK" in os.environ,
                "start distributed CPU runs with torchrun or tools/dist_train.sh",
            )
            options = {**env_cfg.get("dist_cfg", {}), "backend": "gloo"}
            torch.distributed.init_process_group(**options)  # mmengine's launcher would call CUDA
            atexit.register(_leave_process_group)
        super().setup_env(env_cfg)

    def build_logger(self, *args: Any, **options: Any) -> MMLogger:
        logger = super().build_logger(*args, **options)
        for handler in logger.handlers:
            if not isinstance(handler, logging.FileHandler):
                handler.addFilter(
                    lambda record: not str(record.msg).startswith(_NOT_FOR_THE_CONSOLE)
                )
        return logger

    def build_log_processor(self, log_processor: Any) -> Any:
        """A logged mean covers the steps since the last line, unless the config says otherwise."""
        interval = (self.cfg.get("default_hooks", {}).get("logger") or {}).get("interval")
        if isinstance(log_processor, dict) and interval:
            log_processor = {"window_size": interval, **log_processor}
        return super().build_log_processor(log_processor)

    def dump_config(self) -> None:
        """Never over the config itself."""
        if Path(self.cfg.filename or "/").resolve().parent != Path(self.work_dir).resolve():
            super().dump_config()

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        """The model stays bare: `NetworkOptimWrapper` holds each network's DDP."""
        require(model_wrapper_cfg is None, "AdaptPointRunner takes no model_wrapper_cfg")
        if self.distributed and self.cfg.get("sync_bn"):
            model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
        return model.to(default_device())

    def register_hooks(self, *args: Any, **options: Any) -> None:
        super().register_hooks(*args, **options)
        if self.distributed and not any(isinstance(hook, SyncBuffersHook) for hook in self.hooks):
            self.register_hook(SyncBuffersHook())

    @staticmethod
    def build_dataloader(
        dataloader: Any, seed: int | None = None, diff_rank_seed: bool = False
    ) -> Any:
        if isinstance(dataloader, dict):
            dataloader = copy.deepcopy(dataloader)
            if isinstance(dataloader["dataset"], dict):
                dataloader["dataset"] = DATASETS.build(dataloader["dataset"])
            # mmengine would seed the workers alike in every epoch; torch does not.
            dataloader.setdefault("worker_init_fn", {"type": _keep_torch_seed})
            dataloader.setdefault("pin_memory", torch.cuda.is_available())
            if "batch_size" in dataloader:  # or dropping the last batch could drop everything
                per_rank = -(-len(dataloader["dataset"]) // dist.get_world_size())
                dataloader["batch_size"] = min(dataloader["batch_size"], per_rank)
        return runner.Runner.build_dataloader(dataloader, seed, diff_rank_seed)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        built = super().build_optim_wrapper(optim_wrapper)
        for wrapper in (
            each_wrapper(built) if self.distributed and built is not optim_wrapper else ()
        ):
            require(
                isinstance(wrapper, NetworkOptimWrapper),
                f"distributed training needs NetworkOptimWrapper, not {type(wrapper).__name__}",
            )
            wrapper.distribute(self.cfg.get("find_unused_parameters", False))
        return built

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with blaming(self.cfg):
            return super().build_param_scheduler(scheduler)


def _leave_process_group() -> None:
    """A gloo thread that is still at work when Python shuts down aborts the finished job."""
    if dist.is_distributed():
        gc.collect()  # a runner's DDP would keep the threads alive
        torch.distributed.destroy_process_group()


def _keep_torch_seed(worker: int) -> None:
    pass
