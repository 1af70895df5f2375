import shlex
from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.runner import TestLoop

from ..datasets.foreign import as_cloud_dataset
from ..errors import require
from ..evaluation import write_results
from ..progress import tell
from ..registry import LOOPS
from .hooks.record import RunRecordHook
from .record import provenance

FILE_NAME, FORMAT_VERSION = "restoration.json", 1


@LOOPS.register_module()
class RestorationLoop(TestLoop):
    """Scores a defence's network on shapes that it has not seen, and writes `restoration.json`.

    Args:
        runner: mmengine's or ours.
        dataloader: The test set's loader, or its config.
        evaluator: The metrics, or their configs.
        **options: Those of `RobustnessLoop`, of which none but `clean_only` may be set.
    """

    def __init__(self, runner: Any, dataloader: Any, evaluator: Any, **options: Any) -> None:
        for name, value in options.items():
            require(
                name == "clean_only" or not value,
                f"a defence's network is scored on clean shapes alone, so {name} cannot be set",
            )
        super().__init__(runner, dataloader, evaluator)
        self.record = RunRecordHook.of(runner)

    def rehearse(self) -> None:
        """Refuse a test set that does not suit, before any training."""
        dataset = as_cloud_dataset(self.dataloader.dataset)
        self.runner.model.check_dataset(dataset.metainfo)
        if self.record.trained is not None:
            self.record.trained.check_unseen(
                dataset.identities(), dataset.place, dataset.is_published_test_set
            )

    def run(self) -> dict[str, Any]:
        self.rehearse()
        runner, dataset = self.runner, self.dataloader.dataset
        scores = super().run()
        results = {"format_version": FORMAT_VERSION, "samples": len(dataset), "scores": scores}
        if self.record.meta is not None:
            results |= provenance(self.record.meta, runner.cfg)
        if is_main_process():
            write_results(results, path := Path(runner.work_dir, FILE_NAME))
            shown = (f"{name.replace('_', ' ')} {score:.4f}" for name, score in scores.items())
            tell("", f"{len(dataset):,} test shapes: {', '.join(shown)}", f"Wrote {path}")
            if weights := self.record.checkpoint_path(runner):
                defense = shlex.quote(f"{runner.model.defense}={weights}")
                tell("Next:", f"  adaptpoint attack CLASSIFIER --defenses none {defense}")
        return results
