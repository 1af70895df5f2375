from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import CheckpointHook

from ...errors import require
from ...evaluation.results import FILE_NAME
from ...registry import HOOKS
from ..checkpoints import epoch_checkpoints


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """Deletes old checkpoints only once the new one is whole, and never those of another run.

    Just before its first save it moves whatever another run left into `before_<time>/`.
    """

    def __init__(self, max_keep_ckpts: int = -1, **options: Any) -> None:
        super().__init__(**options)
        require(
            self.by_epoch and self.filename_tmpl == "epoch_{}.pth",
            "checkpoints are saved by epoch, as epoch_N.pth: that is where a run resumes exactly",
        )
        self.keep, self.has_saved = max_keep_ckpts, False

    def _save_checkpoint(self, runner: Any) -> None:
        folder = Path(str(self.out_dir))
        if is_main_process() and not self.has_saved:
            _set_aside_other_run(folder, runner)
        super()._save_checkpoint(runner)
        self.has_saved = True
        if is_main_process() and self.keep > 0:
            for path in list(epoch_checkpoints(folder).values())[: -self.keep]:
                path.unlink()


def _set_aside_other_run(folder: Path, runner: Any) -> None:
    found, origin = epoch_checkpoints(folder), runner.resumed_from
    own = max(
        (epoch for epoch, path in found.items() if origin and path.samefile(origin)), default=0
    )
    others = [path for epoch, path in found.items() if epoch > own]
    if not others:
        return
    others += [
        *folder.glob(FILE_NAME),
        *folder.glob("split.json"),
        *(() if own else folder.glob("best_*.pth")),
    ]
    shelf = folder / f"before_{runner.timestamp}"
    while shelf.exists():
        shelf = shelf.with_name(f"{shelf.name}_")
    shelf.mkdir()
    for path in others:
        path.rename(shelf / path.name)
    runner.logger.info(f"Moved another run's checkpoints to {shelf}")
