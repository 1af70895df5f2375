"""A separate package that adds a backbone, a transform and a metric to adaptpoint."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from adaptpoint.batch import Batch, with_xyz, xyz_of
from adaptpoint.evaluation.metrics import CloudMetric
from adaptpoint.models import Backbone, Encoding
from adaptpoint.models.layers import Level, dense_stack
from adaptpoint.registry import METRICS, MODELS, TRANSFORMS
from adaptpoint.transforms import CloudTransform


@MODELS.register_module()
class DeepSets(Backbone):
    def __init__(self, in_channels: int = 3, width: int = 256) -> None:
        super().__init__(in_channels, out_channels=width, level_channels=[width])
        self.layers = dense_stack([in_channels, 64, width])

    def encode(self, cloud: Tensor) -> Encoding:
        features = self.layers(cloud)
        return Encoding(pooled=features.amax(1), levels=[Level(cloud[..., :3], features)])


@TRANSFORMS.register_module()
class RandomMirror(CloudTransform):
    def apply(self, batch: Batch) -> Batch:
        signs = torch.ones_like(xyz_of(batch)[:, :1])
        signs[..., 0] -= 2 * torch.randint_like(signs[..., 0], 2)
        return with_xyz(batch, xyz_of(batch) * signs)


@METRICS.register_module()
class TopTwoAccuracy(CloudMetric):
    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for label, sample in zip(data_batch["label"].tolist(), data_samples, strict=True):
            self.results.append(label in sample["logits"].topk(2).indices.tolist())

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        return {"top2_accuracy": fmean(results)}
