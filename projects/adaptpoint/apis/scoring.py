"""Scoring any `nn.Module`, with no config or runner."""

import sys
from typing import Any

import torch
from torch import nn

from ..datasets.base import Clouds, select
from ..datasets.suites import open_suite
from ..evaluation import PartIoU, Scoring
from ..evaluation.results import Results
from ..io.files import PathLike
from ..models import CloudPreprocessor
from ..pipelines import Steps
from ..registry import DATASETS, METRICS
from .config import dataset_config


def score(
    model: nn.Module,
    dataset: str,
    data_root: PathLike | None = None,
    corrupted_root: PathLike | None = None,
    batch_size: int = 32,
    channels_first: bool = False,
    transforms: Steps = (),
    **options: Any,
) -> Results:
    """Score a module that maps (B, N, 3) clouds, or (B, 3, N) with `channels_first`, to logits.

    `dataset` is the last word of a config's name. The suite is `corrupted_root`, or else generated
    from `data_root`. Clouds are fed as they are stored, after any `transforms`. A part segmenter
    also gets the (B,) categories, and gives (B, N, parts). Other options are those of `Scoring`.
    """
    cfg = dataset_config(dataset)
    root = {} if data_root is None else {"data_root": data_root}
    test_set = DATASETS.build({**cfg.test_dataloader.dataset, **root, "lazy_init": True})
    metric = METRICS.build(cfg.test_evaluator)
    convention = getattr(metric, "convention", None)
    scoring = Scoring(open_suite(test_set, corrupted_root), convention=convention, **options)
    metric.dataset_meta = test_set.metainfo
    device = next(model.parameters(), torch.empty(0)).device
    preprocessor = CloudPreprocessor(test_transforms=transforms).to(device)

    def measure(clouds: Clouds, crop: int | None) -> dict[str, Any]:
        for start in range(0, len(clouds["label"]), batch_size):
            batch = preprocessor({**select(clouds, slice(start, start + batch_size)), "crop": crop})
            points = (batch["points"].mT if channels_first else batch["points"]).clone(
                memory_format=torch.contiguous_format
            )
            if isinstance(metric, PartIoU):
                rows = zip(model(points, batch["label"]), batch["part"], strict=True)
                metric.process(batch, [{"logits": logits, "part": part} for logits, part in rows])
            else:
                metric.process(batch, [{"logits": logits} for logits in model(points)])
        results, metric.results = metric.results, []
        return metric.compute_metrics(results)

    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        with torch.no_grad():
            results = scoring.run(measure, lambda line: print(line, file=sys.stderr))
    finally:
        for module, training in modes.items():
            module.training = training
    return {"config": type(model).__name__, **results}
