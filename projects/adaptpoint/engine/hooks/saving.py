import operator
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook

from ...datasets import CloudDataset
from ...datasets.foreign import unwrapped
from ...errors import require
from ...progress import tell
from ...registry import HOOKS
from ..work_folder import epoch_checkpoints, set_aside_other_run
from .record import RunRecordHook


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """Deletes old checkpoints only once the new one is whole, and never those of another run.

    Just before its first save it moves whatever another run left into `before_<time>/`.

    Args:
        max_keep_ckpts: How many of the latest epochs to keep. −1 keeps all.
        **options: Those of mmengine's `CheckpointHook`, such as `interval` and `save_best`.
    """

    # On a small validation set the score soon levels off, and then the later epoch is the better.
    rule_map = {"greater": operator.ge, "less": operator.le}

    def __init__(self, max_keep_ckpts: int = -1, **options: Any) -> None:
        super().__init__(**options)
        require(
            self.by_epoch and self.filename_tmpl == "epoch_{}.pth",
            "checkpoints are saved by epoch, as epoch_N.pth: that is where a run resumes exactly",
        )
        self.keep, self.has_claimed_folder = max_keep_ckpts, False

    def after_val_epoch(self, runner: Any, metrics: Any) -> None:
        """Validation by itself saves nothing."""
        if self.out_dir is not None and runner.message_hub.get_info("epoch") is not None:
            super().after_val_epoch(runner, metrics)

    def _save_checkpoint(self, runner: Any) -> None:
        self._claim_folder(runner)
        super()._save_checkpoint(runner)
        if self.keep > 0:
            self._prune("", self.keep)

    def _save_best_checkpoint(self, runner: Any, metrics: Any) -> None:
        if not self.save_best:
            return
        self._claim_folder(runner)
        # Knowing no earlier best, mmengine cannot delete it before the new one is written.
        self.best_ckpt_path = None
        self.best_ckpt_path_dict = dict.fromkeys(self.key_indicators)
        super()._save_best_checkpoint(runner, metrics)
        for metric in self.key_indicators:
            self._prune(f"best_{metric}_".replace("/", "_"), 1)

    def _claim_folder(self, runner: Any) -> None:
        if self.has_claimed_folder or not is_main_process():
            return
        self.has_claimed_folder = True
        folder = Path(str(self.out_dir))
        folder.mkdir(parents=True, exist_ok=True)
        resumed_from = RunRecordHook.of(runner).loaded_from if runner._resume else None
        if shelf := set_aside_other_run(folder, resumed_from, runner.timestamp):
            tell(f"Moved another run's checkpoints to {shelf}")
        for dataset in unwrapped(runner.train_dataloader.dataset):
            if isinstance(dataset, CloudDataset):
                dataset.record(folder)

    def _prune(self, prefix: str, keep: int) -> None:
        if is_main_process():
            for path in list(epoch_checkpoints(str(self.out_dir), prefix).values())[:-keep]:
                path.unlink()
