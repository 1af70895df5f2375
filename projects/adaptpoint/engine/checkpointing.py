"""The half of the runner that saves, loads and resumes."""

from pathlib import Path
from typing import Any

from mmengine import dist, runner
from torch import nn

from ..errors import InputError, NonFiniteError, require
from . import resuming
from .checkpoints import (
    Checkpoint,
    check_trained_on,
    describe,
    epoch_checkpoints,
    load_backbone,
    load_weights,
    read_checkpoint,
    write_checkpoint,
)


class CheckpointingRunner(runner.Runner):
    """Writes atomically, loads strictly and without running code, and resumes exactly."""

    checkpoint_path: Path | None = None  # the file whose weights the model now has
    resumed_from: Path | None = None
    provenance: dict[str, Any] | None = None  # of loaded weights, until training changes them

    def train(self) -> nn.Module:
        try:
            return super().train()
        except NonFiniteError as error:
            kept = f"The last good checkpoint is {self.checkpoint_path}"
            raise NonFiniteError(
                f"training stopped in epoch {self.epoch + 1}: {error}. "
                + (kept if self.checkpoint_path else "No checkpoint had been written")
            ) from error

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
        if self.provenance is not None:
            check_trained_on(
                self.provenance, metainfo["name"], metainfo["classes"], self.checkpoint_path
            )

    def check_unseen(self, metainfo: dict[str, Any]) -> None:
        """Refuse scans that the checkpoint was trained on, which a changed folder can offer."""
        trained_on = (self.provenance or {}).get("dataset_meta", {}).get("scans", {})
        if seen := [
            name for digest, name in metainfo.get("scans", {}).items() if digest in trained_on
        ]:
            raise InputError(
                f"{self.checkpoint_path}: was trained on {seen[0]}, which is now among the test "
                "scans. Use its run's split: --cfg-options "
                "{train,test}_dataloader.dataset.split_file=<work folder>/split.json"
            )

    def load_or_resume(self) -> None:
        """Resuming takes the work folder's latest checkpoint, unless `load_from` names one."""
        if self._has_loaded:
            return
        found = list(epoch_checkpoints(self.work_dir).values())
        if self._load_from is not None:
            super().load_or_resume()
        elif self._resume and found:
            self.resume(str(found[-1]))
        elif source := self.cfg.get("finetune_from"):
            load_backbone(self.model, source)
            self.logger.info(f"Took the backbone from {source}; the head is new")
        elif self._resume:
            self.logger.info(f"{self.work_dir} holds no checkpoint, so the run starts afresh")
        self._has_loaded = True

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
                f"every schedule goes on from epoch {self.epoch + 1} "
                f"of its {self.max_epochs}-epoch course"
            )
