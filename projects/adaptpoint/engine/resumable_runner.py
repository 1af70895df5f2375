"""The half of the runner that saves, loads and resumes."""

from pathlib import Path
from typing import Any

from mmengine import dist, runner
from mmengine.config import Config

from ..datasets.training_set import TrainingSet
from ..errors import InputError, require
from ..progress import tell
from . import optimizer_state
from .checkpoint_format import Checkpoint, read_checkpoint, write_checkpoint
from .hooks.record import RunRecordHook
from .model_loading import load_backbone, load_weights
from .reconciling import for_resuming
from .work_folder import epoch_checkpoints


def resumed_config(cfg: Config) -> Config:
    """With `resume`, the config of the work folder's latest checkpoint, or of `load_from`."""
    found = list(epoch_checkpoints(cfg.work_dir).values()) if cfg.get("resume") else []
    if not cfg.get("resume") or not (path := cfg.get("load_from") or (found and found[-1])):
        return cfg
    try:
        meta = read_checkpoint(path)["meta"]
    except InputError as error:
        if cfg.get("load_from") or len(found) < 2:
            raise
        raise InputError(f"{error}. To go on from {found[-2].name}, move it away") from error
    require("max_epochs" in meta, f"{path}: has no optimiser state, so it cannot be resumed")
    return for_resuming(cfg, meta, path)


class ResumableRunner(runner.Runner):
    """Writes atomically, loads strictly and without running code, and resumes exactly."""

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
        if not dist.is_main_process():
            return
        progress = {"epoch": self.epoch, "iter": self.iter}
        progress["epoch" if by_epoch else "iter"] += 1  # the one that is just ending
        checkpoint = {"meta": progress | (meta or {}), "state_dict": self.model.state_dict()}
        if save_optimizer:
            checkpoint["optimizer"] = self.optim_wrapper.state_dict()  # type: ignore[union-attr]
        if save_param_scheduler:
            checkpoint["param_schedulers"] = optimizer_state.scheduler_states(self.param_schedulers)
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        write_checkpoint(checkpoint, Path(out_dir, filename))

    def load_checkpoint(self, filename: str, *args: Any, **options: Any) -> Checkpoint:
        """Strict, and runs no code."""
        checkpoint = read_checkpoint(filename)
        checkpoint["path"] = filename
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(self.model, checkpoint["state_dict"], filename)
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    def _init_model_weights(self) -> None:
        if self._load_from is None:  # otherwise every weight is about to be replaced
            super()._init_model_weights()

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        if self._load_from is not None:
            super().load_or_resume()
        elif source := self.cfg.get("finetune_from"):
            checkpoint = read_checkpoint(source)
            load_backbone(self.model, checkpoint, source)
            RunRecordHook.of(self).trained = TrainingSet(**checkpoint["meta"]["training_set"])
            tell(f"Took the backbone from {source}; the head is new")
        elif self._resume:
            tell(f"{self.work_dir} holds no checkpoint, so the run starts afresh")
        self._has_loaded = True

    def resume(self, filename: str, *args: Any, **options: Any) -> None:
        checkpoint = self.load_checkpoint(filename)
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
        try:
            optimizer_state.restore_optimizers(self.optim_wrapper, checkpoint["optimizer"])
            if self.param_schedulers:
                saved = checkpoint.get("param_schedulers")
                optimizer_state.restore_schedules(
                    self.optim_wrapper, self.param_schedulers, saved, self.epoch, self.iter
                )
        except (KeyError, IndexError, ValueError) as error:
            raise InputError(
                f"{filename}: was trained with other optimisers or schedules"
            ) from error
        scores = checkpoint["message_hub"]["runtime_info"]
        self.message_hub.update_info_dict(
            {k: v for k, v in scores.items() if k.startswith("best_score")}
        )
        tell(f"Resuming after epoch {self.epoch}, with the settings of {filename}")
        if meta["max_epochs"] != self.max_epochs:
            tell(
                f"The run was set for {meta['max_epochs']} epochs and now has {self.max_epochs}: "
                f"every schedule goes on from epoch {self.epoch + 1} "
                f"of its {self.max_epochs}-epoch course"
            )
