import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import is_main_process
from mmengine.model import BaseTTAModel
from mmengine.runner import TestLoop
from torch.utils.data import DataLoader

from ..adversarial.defenses import check_unseen_by
from ..batch import Batch
from ..datasets import CloudDataset, collate_clouds
from ..datasets.base import select
from ..datasets.foreign import as_cloud_dataset
from ..datasets.suite_kinds import Split
from ..errors import blaming
from ..evaluation import Measurer, Scoring, format_results
from ..evaluation.adaptation import AdaptationConfig
from ..evaluation.adapting import Adapting
from ..evaluation.curves import as_arrays, recorded_curves
from ..evaluation.measuring import Step, convention_of
from ..evaluation.results import Results, write_scoring
from ..pipelines import name_of_step
from ..progress import tell
from ..registry import DATASETS, LOOPS, MODELS
from .dashboards import log_scores
from .hooks.record import RunRecordHook
from .record import provenance
from .wrapping import bare_model

_SMALLEST = Split("dropout_global", 5)


def build_test_set(dataset: Any) -> CloudDataset:
    """From a dataset or its config. One of ours reads its files only once they are needed."""
    if isinstance(dataset, dict):
        kind = dataset["type"]
        kind = DATASETS.get(kind) if isinstance(kind, str) else kind
        is_ours = isinstance(kind, type) and issubclass(kind, CloudDataset)
        dataset = DATASETS.build({**dataset, "lazy_init": True} if is_ours else dataset)
    return as_cloud_dataset(dataset)


@LOOPS.register_module()
class RobustnessLoop(TestLoop):
    """Scores every split of a suite, prints the table, and writes the results and predictions.

    Args:
        runner: mmengine's or ours.
        dataloader: The clean test set's loader, or its config.
        evaluator: The metrics, or their configs.
        tta: Whether the model votes, by the config's `tta_model`.
        adapt: A test-time adaptation's name or config.
        **options: Those of `Scoring`, such as `corrupted_root`, `suite` and `protocol`.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        evaluator: Any,
        tta: bool = False,
        adapt: AdaptationConfig | None = None,
        **options: Any,
    ) -> None:
        self.given_loader, self.tta, self.adapt, self.options = dataloader, tta, adapt, options
        is_config = isinstance(dataloader, dict)
        self.dataset = build_test_set(dataloader["dataset"] if is_config else dataloader.dataset)
        # Which clouds are scored depends on the checkpoint, which is loaded later.
        super().__init__(runner, DataLoader(self.dataset), evaluator)
        self.record = RunRecordHook.of(runner)
        self._scoring: Scoring | None = None

    @property
    def scoring(self) -> Scoring:
        """Checked against what the weights were trained on."""
        if self._scoring is None or self._scoring.trained is not self.record.trained:
            convention = convention_of(self.evaluator)
            with blaming(self.runner.cfg):
                self._scoring = Scoring(
                    self.dataset, self.record.trained, convention, **self.options
                )
            if hasattr(self.runner.model, "check_dataset"):
                self.runner.model.check_dataset(self._scoring.dataset.metainfo)
            steps = getattr(self.runner.model, "data_preprocessor", None)
            check_unseen_by(getattr(steps, "defenses", ()), self._scoring.dataset)
        return self._scoring

    @torch.no_grad()
    def rehearse(self) -> None:
        """Run the smallest clouds through the model, so that a misfit shows before any training."""
        scoring, model = self.scoring, self._voting(self.runner.model)
        self._adapting()
        for split in {scoring.splits[0], _SMALLEST}.intersection(scoring.splits):
            clouds = scoring.dataset.with_clouds(select(scoring.suite.load(split), slice(1)))
            model.test_step(collate_clouds([clouds[0]]))

    def run(self) -> Results:
        runner, scoring = self.runner, self.scoring
        runner.call_hook("before_test")
        runner.call_hook("before_test_epoch")
        described = self._provenance()
        if adapting := self._adapting():
            measure = adapting.measurer(self._step_of, scoring.dataset, self.evaluator)
            clean = scoring.dataset.with_clouds(scoring.suite.clean)
            self.dataloader = DataLoader(clean, adapting.adaptation.batch_size)  # for its length
            described = adapting.added_to(described)
        else:
            step = self._step_of(runner.model)
            measure = Measurer(step, scoring.dataset, self.evaluator, self._batches)
        results, predictions = scoring.run(measure)
        results = described | results
        predictions |= as_arrays(recorded_curves(self.record.meta))
        summary = {name: results[name] for name in ("clean", "mOA", "mCE", "RmCE")}
        runner.call_hook(
            "after_test_epoch", metrics={k: v for k, v in summary.items() if v is not None}
        )
        if is_main_process():
            # The copy beside the log outlives the next scoring in this folder.
            write_scoring(results, predictions, runner.log_dir)
            path = write_scoring(results, predictions, runner.work_dir)
            log_scores(runner.visualizer, results)
            tell("", *format_results(results).splitlines(), "", f"Wrote {path}")
        runner.call_hook("after_test")
        return results

    def _adapting(self) -> Adapting | None:
        if self.adapt is None:
            return None
        labels = self.scoring.suite.clean["label"]
        return Adapting(self.adapt, bare_model(self.runner), labels)

    def _voting(self, model: Any) -> Any:
        model.eval()
        if not self.tta:
            return model
        with blaming(self.runner.cfg):
            return MODELS.build(self.runner.cfg.tta_model, default_args={"module": model})

    def _batches(self, dataset: CloudDataset) -> Iterable[Batch]:
        given = self.given_loader
        if isinstance(given, dict):
            self.dataloader = self.runner.build_dataloader(
                {**given, "dataset": dataset}, self.runner.seed
            )
        else:
            self.dataloader = DataLoader(dataset, given.batch_size, collate_fn=collate_clouds)
        return self.dataloader

    def _step_of(self, model: Any) -> Step:
        """The model's `test_step`, between the runner's hooks. Each split counts from 0."""
        model = self._voting(model)
        numbers = itertools.count()

        def step(batch: Batch) -> Any:
            place = {"batch_idx": next(numbers) % len(self.dataloader), "data_batch": batch}
            self.runner.call_hook("before_test_iter", **place)
            outputs = model.test_step(batch)
            self.runner.call_hook("after_test_iter", outputs=outputs, **place)
            return outputs

        return step

    def _provenance(self) -> dict[str, Any]:
        """Names the run that trained the weights, which need not be this one."""
        runner, meta, model = self.runner, self.record.meta, self._voting(self.runner.model)
        bare = getattr(model, "module", model)
        test_time = [name_of_step(step) for step in getattr(bare.data_preprocessor, "defenses", ())]
        if isinstance(model, BaseTTAModel):
            views = getattr(model, "views", None)
            test_time.append(f"{views} votes" if views else type(model).__name__)
        path = self.record.checkpoint_path(runner)
        untrained = {"config": f"{Path(runner.cfg.filename or '').stem} (untrained)"}
        described = untrained if meta is None else provenance(meta, runner.cfg)
        return described | {"checkpoint": path and path.name, "test_time": test_time}
