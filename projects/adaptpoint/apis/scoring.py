"""Scoring any `nn.Module`, with no config or runner."""

from collections.abc import Mapping
from typing import Any

import torch
from mmengine.evaluator import Evaluator
from torch import Tensor, nn

from ..batch import Batch
from ..configuration import dataset_config
from ..datasets import CloudDataset
from ..engine.scoring_loop import build_test_set
from ..errors import require
from ..evaluation import Measurer, PartIoU, Scoring
from ..evaluation.measuring import convention_of
from ..evaluation.results import Results, write_scoring
from ..io.files import PathLike
from ..models import CloudPreprocessor
from ..pipelines import Steps, name_of_step
from ..registry import METRICS


def score(
    model: nn.Module,
    dataset: str,
    data_root: PathLike | None = None,
    corrupted_root: PathLike | None = None,
    batch_size: int = 32,
    channels_first: bool = False,
    transforms: Steps = (),
    *,
    name: str | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    **options: Any,
) -> Results:
    """Score a module of your own, by the same path as a run's model.

    Args:
        model: Maps (B, N, 3) clouds to (B, classes) logits, on any device. A part segmenter also
            gets the (B,) categories, and gives (B, N, parts). Of a tuple the first entry counts,
            and of a dict its "logits".
        dataset: The last word of a config's name, such as "modelnet40".
        data_root: The dataset's folder, from which a suite is generated.
        corrupted_root: The folder of a suite to score instead.
        batch_size: Clouds at a time.
        channels_first: Whether the module takes (B, 3, N).
        transforms: Preprocessing. Without any, clouds are fed as they are stored.
        name: Of the model's row in a report; by default its class.
        seed: The one that it was trained with. Results of one name are averaged over seeds.
        out: A folder for `results.json` and `predictions.npz`.
        **options: Those of `Scoring`, such as `suite`, `protocol` and `baseline`.
    """
    cfg = dataset_config(dataset)
    root = {} if data_root is None else {"data_root": data_root}
    test_set = build_test_set({**cfg.test_dataloader.dataset, **root})
    evaluator = Evaluator([METRICS.build(cfg.test_evaluator)])
    scoring = Scoring(test_set, None, convention_of(evaluator), corrupted_root, **options)
    segments = isinstance(evaluator.metrics[0], PartIoU)
    step = _Step(model, test_set, segments, channels_first, transforms)

    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        results, predictions = scoring.run(Measurer(step, test_set, evaluator, batch_size))
    finally:
        for module, training in modes.items():
            module.training = training
    test_time = [name_of_step(transform) for transform in step.preprocessor.test_transforms]
    results = {
        "config": name or type(model).__name__,
        "seed": seed,
        "test_time": test_time,
        **results,
    }
    if out is not None:
        write_scoring(results, predictions, out)
    return results


class _Step:
    """A `test_step` for a bare module."""

    def __init__(
        self,
        model: nn.Module,
        dataset: CloudDataset,
        segments: bool,
        channels_first: bool,
        transforms: Steps,
    ) -> None:
        self.model, self.dataset = model, dataset
        self.segments, self.channels_first = segments, channels_first
        device = next(model.parameters(), torch.empty(0)).device
        self.preprocessor = CloudPreprocessor(test_transforms=transforms).to(device)

    def __call__(self, data: Batch) -> list[dict[str, Tensor]]:
        batch = self.preprocessor(data)
        points = batch["points"].mT if self.channels_first else batch["points"]
        points = points.clone(memory_format=torch.contiguous_format)  # the module may write to it
        clouds, size, _ = batch["points"].shape
        if not self.segments:
            logits = self._checked(self.model(points), clouds, len(self.dataset.classes))
            return [{"logits": row} for row in logits]
        output = self.model(points, batch["label"])
        logits = self._checked(output, clouds, size, len(self.dataset.part_names))
        return [
            {"logits": rows, "part": part} for rows, part in zip(logits, batch["part"], strict=True)
        ]

    def _checked(self, output: Any, *shape: int) -> Tensor:
        if isinstance(output, tuple | list) and output:
            output = output[0]
        elif isinstance(output, Mapping):
            output = output.get("logits", output)
        name = type(self.model).__name__
        require(
            isinstance(output, Tensor), f"{name} must return logits, not a {type(output).__name__}"
        )
        kind = "parts" if self.segments else "classes"
        require(
            output.shape == shape,
            f"{name} returns logits of shape {tuple(output.shape)}, but {self.dataset.name} has "
            f"{shape[-1]} {kind}, so they must have shape {shape}",
        )
        return output
