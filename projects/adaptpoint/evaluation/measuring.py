"""The one path from a model and a set of clouds to scores, for runs, `score` and attacks."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from mmengine.evaluator import Evaluator
from torch.utils.data import DataLoader

from ..batch import Batch
from ..datasets.base import CloudDataset, Clouds, collate_clouds

Step = Callable[[Batch], Sequence[dict[str, Any]]]  # as a model's `test_step`
Loading = Callable[[CloudDataset], Iterable[Batch]]


class Measurement(NamedTuple):
    metrics: dict[str, Any]  # the first entry is the score
    per_cloud: dict[str, Any]  # arrays in the clouds' order; in the main process only

    @property
    def score(self) -> float:
        return next(iter(self.metrics.values()))


class Measurer:
    """Feeds sets of clouds to a model, and collects what the metrics make of its answers.

    Args:
        step: Maps a batch to one dict with `logits` for each cloud.
        dataset: Gives the classes, and the pipeline that every set of clouds goes through.
        evaluator: Holds the metrics.
        batches: A batch size, or a function that makes a dataset's loader.
    """

    def __init__(
        self, step: Step, dataset: CloudDataset, evaluator: Evaluator, batches: int | Loading
    ) -> None:
        self.step, self.dataset, self.evaluator, self.batches = step, dataset, evaluator, batches
        evaluator.dataset_meta = dataset.metainfo

    @torch.no_grad()
    def __call__(self, clouds: Clouds, crop: int | None = None) -> Measurement:
        """`crop` is how many points the model may keep after its test transforms."""
        for batch in self._loader(self.dataset.with_clouds(clouds)):
            batch = batch | {"crop": crop} if crop else batch
            self.evaluator.process(self.step(batch), batch)
        metrics = self.evaluator.evaluate(len(clouds["label"]))
        kept = (getattr(metric, "per_cloud", {}) for metric in self.evaluator.metrics)
        return Measurement(metrics, {key: rows for some in kept for key, rows in some.items()})

    def _loader(self, dataset: CloudDataset) -> Iterable[Batch]:
        if isinstance(self.batches, int):
            return DataLoader(dataset, self.batches, collate_fn=collate_clouds)
        return self.batches(dataset)


def convention_of(evaluator: Evaluator) -> str | None:
    """The main metric's convention, if it has one. Only scores that share it can be compared."""
    return getattr(evaluator.metrics[0], "convention", None)
