import copy
import logging
import os
from pathlib import Path
from typing import Any

import torch
from mmengine import dist, runner
from mmengine.device import get_device
from mmengine.hooks import SyncBuffersHook
from mmengine.logging import MMLogger
from torch import nn

from ..errors import InputError, NonFiniteError, blaming, require
from ..registry import DATASETS, RUNNERS
from . import resuming
from .allocator import keep_freed_pages
from .checkpoints import (
    Checkpoint,
    describe,
    epoch_checkpoints,
    load_backbone,
    load_weights,
    read_checkpoint,
    write_checkpoint,
)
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
class AdaptPointRunner(runner.Runner):
    """mmengine's runner, with safe checkpoints, exact resuming, and distribution on CPUs too."""

    checkpoint_path: Path | None = None  # the file whose weights the model now has
    resumed_from: Path | None = None
    provenance: dict[str, Any] | None = None  # of loaded weights, until training changes them

    # Setting up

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
        keep_freed_pages()
        if self.distributed and not dist.is_distributed() and not torch.cuda.is_available():
            require(
                "RANK" in os.environ,
                "start distributed CPU runs with torchrun or tools/dist_train.sh",
            )
            options = {**env_cfg.get("dist_cfg", {}), "backend": "gloo"}
            torch.distributed.init_process_group(**options)  # mmengine's launcher would call CUDA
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

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        """The model stays bare: `NetworkOptimWrapper` holds each network's DDP."""
        require(model_wrapper_cfg is None, "AdaptPointRunner takes no model_wrapper_cfg")
        if self.distributed and self.cfg.get("sync_bn"):
            model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
        return model.to(get_device())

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

    def train(self) -> nn.Module:
        try:
            return super().train()
        except NonFiniteError as error:
            kept = f"The last good checkpoint is {self.checkpoint_path}"
            raise NonFiniteError(
                f"training stopped in epoch {self.epoch + 1}: {error}. "
                + (kept if self.checkpoint_path else "No checkpoint had been written")
            ) from error

    # Checkpoints

    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: Any = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict[str, Any] | None = None,
        by_epoch: bool = True,
        backend_args: Any = None,
    ) -> None:
        path = Path(out_dir, filename)
        if dist.is_main_process():
            progress = {"epoch": self.epoch + by_epoch, "iter": self.iter + (not by_epoch)}
            described = describe(self.cfg, self.train_dataloader.dataset.metainfo, self.seed)
            best = {k: v for k, v in self.message_hub.runtime_info.items() if k.startswith("best_")}
            checkpoint = {
                "meta": described | progress | {"max_epochs": self.max_epochs} | (meta or {}),
                "state_dict": self.model.state_dict(),
                "message_hub": {
                    "log_scalars": {},
                    "runtime_info": best,
                    "resumed_keys": dict.fromkeys(best, True),
                },
            }
            if save_optimizer:
                checkpoint["optimizer"] = self.optim_wrapper.state_dict()  # type: ignore[union-attr]
            if save_param_scheduler:
                checkpoint["param_schedulers"] = resuming.scheduler_states(self.param_schedulers)
            self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
            write_checkpoint(checkpoint, path)
            self.train_dataloader.dataset.record(out_dir)
        self.checkpoint_path, self.provenance = path, None

    def load_checkpoint(self, filename: str, *args: Any, **options: Any) -> Checkpoint:
        """Strict, and runs no code."""
        checkpoint = read_checkpoint(filename)
        require(
            not checkpoint["meta"].get("backbone_only"),
            f"{filename}: holds a pretrained backbone only; start training from it with --finetune",
        )
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(self.model, checkpoint["state_dict"], filename)
        self.checkpoint_path, self.provenance = Path(filename), checkpoint["meta"]
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    def check_classes(self, metainfo: dict[str, Any]) -> None:
        """Refuse a dataset that the model, or the checkpoint that it holds, was not made for."""
        if hasattr(self.model, "check_dataset"):
            self.model.check_dataset(metainfo)
        trained_on = (self.provenance or {}).get("dataset_meta", metainfo)
        require(
            trained_on["classes"] == metainfo["classes"],
            f"{self.checkpoint_path}: was trained on other classes ({trained_on['name']}: "
            f"{trained_on['classes'][:3]}...) than those of {metainfo['name']}",
        )

    def check_unseen(self, metainfo: dict[str, Any]) -> None:
        """Refuse to score scans that the checkpoint was trained on, as after a folder has
        changed."""
        trained_on = (self.provenance or {}).get("dataset_meta", {}).get("scans", {})
        if seen := [
            name for digest, name in metainfo.get("scans", {}).items() if digest in trained_on
        ]:
            raise InputError(
                f"{self.checkpoint_path}: was trained on {seen[0]}, "
                "which is now among the test scans. Use its "
                "run's split: --cfg-options {train,test}_dataloader.dataset.split_file=<work "
                "folder>/split.json"
            )

    def load_or_resume(self) -> None:
        """Resuming takes the work folder's latest checkpoint, unless `load_from` names one."""
        if self._resume and self._load_from is None and not self._has_loaded:
            if found := list(epoch_checkpoints(self.work_dir).values()):
                self.resume(str(found[-1]))
            else:
                self.logger.info(f"{self.work_dir} holds no checkpoint, so the run starts afresh")
            self._has_loaded = True
        super().load_or_resume()
        if self.checkpoint_path is None and (source := self.cfg.get("finetune_from")):
            load_backbone(self.model, source)
            self.logger.info(f"Took the backbone from {source}; the head is new")

    def resume(self, filename: str, *args: Any, **options: Any) -> None:
        checkpoint = self.load_checkpoint(filename)
        self.check_classes(self.train_dataloader.dataset.metainfo)
        if self._test_loop is not None:
            self.check_unseen(self.test_dataloader.dataset.metainfo)
        meta, loop = checkpoint["meta"], self.train_loop
        require(
            "optimizer" in checkpoint,
            f"{filename}: has no optimiser state, so it cannot be resumed",
        )
        require(
            meta["epoch"] <= self.max_epochs,
            f"{filename}: is at epoch {meta['epoch']}, past this run's {self.max_epochs}",
        )
        # Counted anew, since another batch size or number of processes changes an epoch's length.
        loop._epoch, loop._iter = meta["epoch"], meta["epoch"] * len(self.train_dataloader)
        self.set_randomness(**{**self._randomness_cfg, "seed": meta["seed"]})
        if hasattr(self.train_dataloader.sampler, "seed"):
            self.train_dataloader.sampler.seed = meta["seed"]
        try:
            resuming.restore_optimizers(self.optim_wrapper, checkpoint["optimizer"])
            if self.param_schedulers:
                saved = checkpoint.get("param_schedulers")
                resuming.restore_schedules(
                    self.optim_wrapper, self.param_schedulers, saved, self.epoch, self.iter
                )
        except (KeyError, IndexError, ValueError) as error:
            raise InputError(
                f"{filename}: was trained with other optimisers or schedules"
            ) from error
        self.message_hub.update_info_dict(checkpoint["message_hub"]["runtime_info"])
        self.resumed_from = Path(filename)
        self.logger.info(f"Resumed after epoch {self.epoch}, with seed {self.seed}")
        if meta["max_epochs"] != self.max_epochs:
            self.logger.info(
                f"The run was set for {meta['max_epochs']} epochs and now has {self.max_epochs}: "
                "every "
                f"schedule goes on from epoch {self.epoch + 1} of its {self.max_epochs}-epoch "
                "course"
            )


def _keep_torch_seed(worker: int) -> None:
    pass
