import random
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import get_rank, is_main_process
from mmengine.runner import EpochBasedTrainLoop, TestLoop

from ..datasets.base import Clouds, select
from ..datasets.suites import Split, open_suite
from ..evaluation import Scoring, format_results, write_results
from ..evaluation.results import FILE_NAME, Results
from ..geometry.draws import derived_seed
from ..models import VotingTTA
from ..registry import DATASETS, LOOPS
from .checkpoints import recipe_digest
from .optim import each_wrapper


def _seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@LOOPS.register_module()
class SeededTrainLoop(EpochBasedTrainLoop):
    """Makes each epoch depend on nothing but the weights, the optimisers and the run's seed.

    Random state is seeded from the epoch and the rank, and accumulated gradients are applied by the
    epoch's end. So a checkpoint needs to hold neither for a run to resume exactly.
    """

    def run_epoch(self) -> None:
        _seed_everything(derived_seed(self.runner.seed, self.epoch, get_rank()))
        for wrapper in each_wrapper(self.runner.optim_wrapper):
            wrapper.initialize_count_status(self.runner.model, 0, len(self.dataloader))
        super().run_epoch()


@LOOPS.register_module()
class RobustnessLoop(TestLoop):
    """Scores all 36 splits, prints the table and writes `results.json`.

    The suite is the folder `corrupted_root`, or else generated from the test set with
    `suite_seed`. Other options are those of `Scoring`.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: dict[str, Any],
        evaluator: Any,
        corrupted_root: str | None = None,
        suite_seed: int = 0,
        **options: Any,
    ) -> None:
        dataset = DATASETS.build({**dataloader["dataset"], "lazy_init": True})
        evaluator = runner.build_evaluator(evaluator)
        convention = getattr(evaluator.metrics[0], "convention", None)
        suite = open_suite(dataset, corrupted_root, suite_seed)
        self.scoring = Scoring(suite, convention=convention, **options)
        self.loader_cfg, self.dataset = dataloader, dataset
        super().__init__(
            runner, {**dataloader, "dataset": dataset.with_clouds(suite.clean)}, evaluator
        )

    @torch.no_grad()
    def rehearse(self) -> None:
        """Run the smallest clouds through the model, so that a misfit shows before any training."""
        self.runner.model.eval()
        for split in (self.scoring.splits[0], Split("dropout_global", 5)):
            if split in self.scoring.splits:
                clouds = self.dataset.with_clouds(select(self.scoring.suite.load(split), slice(1)))
                self.runner.model.test_step(torch.utils.data.default_collate([clouds[0]]))

    def run(self) -> Results:
        runner = self.runner
        runner.call_hook("before_test")
        runner.call_hook("before_test_epoch")
        runner.model.eval()
        results = self._provenance() | self.scoring.run(self._measure, runner.logger.info)
        summary = {name: results[name] for name in ("clean", "mOA", "mCE", "RmCE")}
        runner.call_hook(
            "after_test_epoch", metrics={k: v for k, v in summary.items() if v is not None}
        )
        runner.logger.info(f"Results\n\n{format_results(results)}\n")
        if is_main_process():
            # The copy beside the log outlives the next scoring in this folder.
            for folder in (runner.log_dir, runner.work_dir):
                write_results(results, Path(folder, FILE_NAME))
            runner.logger.info(f"Wrote {Path(runner.work_dir, FILE_NAME)}")
        runner.call_hook("after_test")
        return results

    def _measure(self, clouds: Clouds, crop: int | None) -> dict[str, Any]:
        config = {**self.loader_cfg, "dataset": self.dataset.with_clouds(clouds)}
        self.dataloader = self.runner.build_dataloader(config, self.runner.seed)
        for number, batch in enumerate(self.dataloader):
            self.run_iter(number, batch | {"crop": crop} if crop else batch)
        return self.evaluator.evaluate(len(clouds["label"]))

    def _provenance(self) -> dict[str, Any]:
        """Name the run that trained the weights, which need not be this one."""
        runner = self.runner
        meta = getattr(runner, "provenance", None) or {}
        model = getattr(runner.model, "module", runner.model)
        checkpoint = getattr(runner, "checkpoint_path", None)
        return {
            "config": meta.get("config_name") or Path(runner.cfg.filename or "").stem,
            "recipe": meta.get("recipe") or recipe_digest(runner.cfg),
            "seed": meta.get("seed", runner.seed),
            "checkpoint": checkpoint and checkpoint.name,
            "test_time": [repr(step) for step in getattr(model.data_preprocessor, "defenses", ())]
            + ([f"{runner.model.views} votes"] if isinstance(runner.model, VotingTTA) else []),
        }
