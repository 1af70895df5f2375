import copy
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine import dist, runner
from mmengine.config import Config
from mmengine.hooks import SyncBuffersHook
from mmengine.logging import MMLogger
from torch import nn

from ..configuration.overrides import settle
from ..errors import NonFiniteError, blaming, require
from ..registry import DATASETS, RUNNERS
from .data_defaults import fill_in_from_data
from .devices import default_device, steady_threads
from .hooks.console import ConsoleHook
from .hooks.record import RunRecordHook
from .launching import join_job
from .optim import distribute
from .resumable_runner import ResumableRunner, resumed_config
from .subsets import fit_to_subset
from .work_folder import locked

_DEPRECATIONS = ('"FileClient"', '"HardDisk')  # mmengine's warnings to itself


@RUNNERS.register_module()
class AdaptPointRunner(ResumableRunner):
    """mmengine's runner, with safe checkpoints, exact resuming, and distribution on CPUs too."""

    _last_start = 0  # of any runner in this process, in seconds

    @classmethod
    def from_cfg(cls, cfg: Any) -> Any:
        """With `resume`, the settings are the checkpoint's. `num_classes=None` is the dataset's."""
        cfg = copy.deepcopy(cfg if isinstance(cfg, Config) else Config(cfg))
        with blaming(cfg):
            settle(cfg)
            cfg = resumed_config(cfg)
            fit_to_subset(cfg)
            fill_in_from_data(cfg)
            return super().from_cfg(cfg)

    def train(self) -> nn.Module:
        try:
            with self._running():
                return super().train()
        except NonFiniteError as error:
            path = RunRecordHook.of(self).checkpoint_path(self)
            kept = (
                f"The last good checkpoint is {path}" if path else "No checkpoint had been written"
            )
            raise NonFiniteError(
                f"training stopped in epoch {self.epoch + 1}: {error}. {kept}"
            ) from error

    def test(self) -> Any:
        with self._running():
            return super().test()

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with locked(self.work_dir), steady_threads():
                yield
        finally:
            self.console.close()

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        join_job(self.launcher, env_cfg.get("dist_cfg", {}))
        super().setup_env(env_cfg)
        # mmengine names a run's logger and back ends by the second, and would reuse another's.
        start = [max(int(time.time()), AdaptPointRunner._last_start + 1)]
        dist.broadcast_object_list(start)
        AdaptPointRunner._last_start = start[0]
        self._timestamp = time.strftime("%Y%m%d_%H%M%S", time.localtime(start[0]))

    def build_logger(self, *args: Any, **options: Any) -> MMLogger:
        """The console gets warnings only, unless the config sets a `log_level`."""
        logger = super().build_logger(*args, **options)
        for handler in logger.handlers:
            if not isinstance(handler, logging.FileHandler) and "log_level" not in self.cfg:
                handler.setLevel(max(handler.level, logging.WARNING))
                handler.addFilter(lambda record: not str(record.msg).startswith(_DEPRECATIONS))
        return logger

    def build_log_processor(self, log_processor: Any) -> Any:
        """A logged mean covers the steps since the last line, unless the config says otherwise."""
        interval = (self.cfg.get("default_hooks", {}).get("logger") or {}).get("interval")
        if isinstance(log_processor, dict) and interval:
            log_processor = {"window_size": interval, **log_processor}
        return super().build_log_processor(log_processor)

    def dump_config(self) -> None:
        """For training only, and never over the config itself. The log's folder has a copy."""
        is_inside = Path(self.cfg.filename or "/").resolve().parent == Path(self.work_dir).resolve()
        if self._train_loop is not None and not (is_inside and Path(self.cfg.filename).exists()):
            super().dump_config()

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        """The model stays bare: `NetworkOptimWrapper` holds each network's DDP."""
        require(model_wrapper_cfg is None, "AdaptPointRunner takes no model_wrapper_cfg")
        if self.cfg.get("freeze_backbone"):
            require(self.cfg.get("finetune_from"), "a backbone is frozen only with --finetune")
            model.backbone.freeze()  # type: ignore[union-attr, operator]
        if self.distributed and self.cfg.get("sync_bn"):
            model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
        return model.to(default_device())

    def register_hooks(self, *args: Any, **options: Any) -> None:
        super().register_hooks(*args, **options)
        RunRecordHook.of(self)
        self.console = ConsoleHook()
        self.register_hook(self.console)
        if self.distributed and not any(isinstance(hook, SyncBuffersHook) for hook in self.hooks):
            self.register_hook(SyncBuffersHook())

    @staticmethod
    def build_dataloader(
        dataloader: Any, seed: int | None = None, diff_rank_seed: bool = False
    ) -> Any:
        if isinstance(dataloader, dict):
            dataset = dataloader["dataset"]
            dataloader = copy.deepcopy(
                {key: dataloader[key] for key in dataloader if key != "dataset"}
            )
            dataloader["dataset"] = (
                DATASETS.build(dataset) if isinstance(dataset, dict) else dataset
            )
            # mmengine would seed the workers alike in every epoch; torch does not.
            dataloader.setdefault("worker_init_fn", {"type": _keep_torch_seed})
            dataloader.setdefault("pin_memory", torch.cuda.is_available())
            if "batch_size" in dataloader:  # or dropping the last batch could drop everything
                per_rank = -(-len(dataloader["dataset"]) // dist.get_world_size())
                dataloader["batch_size"] = min(dataloader["batch_size"], per_rank)
        return runner.Runner.build_dataloader(dataloader, seed, diff_rank_seed)

    def build_train_loop(self, loop: Any) -> Any:
        """mmengine's own loop by epochs becomes ours, which can resume exactly and run a method."""
        if isinstance(loop, dict) and (
            loop.get("by_epoch") or loop.get("type") == "EpochBasedTrainLoop"
        ):
            loop = {key: value for key, value in loop.items() if key != "by_epoch"}
            loop["type"] = "adaptpoint.SeededTrainLoop"
        with blaming(self.cfg):
            return super().build_train_loop(loop)

    def build_val_loop(self, loop: Any) -> Any:
        with blaming(self.cfg):
            return super().build_val_loop(loop)

    def build_test_loop(self, loop: Any) -> Any:
        with blaming(self.cfg):
            return super().build_test_loop(loop)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        with blaming(self.cfg):
            built = super().build_optim_wrapper(optim_wrapper)
        if built is not optim_wrapper:
            distribute(built, self)
        return built

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with blaming(self.cfg):
            return super().build_param_scheduler(scheduler)


def _keep_torch_seed(worker: int) -> None:
    pass
