from typing import Any

import torch
from torch import Tensor

from ..batch import Batch
from ..errors import require
from ..registry import MODELS
from .backbones.base import Encoding, build_backbone
from .calibration import Assessment, Calibration
from .initialization import InitConfig, apply_recipe
from .parts import Part, build_part
from .task import TaskModel


@MODELS.register_module()
class Classifier(TaskModel):
    """A head on any backbone's pooled features. It maps (B, N, C) clouds to (B, classes) logits.

    Args:
        backbone: A `Backbone`, or its config.
        head: A module, or a config, by default of a `ClassificationHead`. The config is given
            `in_channels`.
        mean_pooling: Whether the head also gets the mean of the backbone's coarsest level.
        init: A published recipe's way to draw the weights, in place of torch's: "kaiming_normal",
            "xavier_normal", "xavier_uniform", or "kaiming_backbone" for the backbone alone.
        norm_eps: The ε of every batch norm. None keeps each one's.
        data_preprocessor: A `CloudPreprocessor`, or its options.
        init_cfg: mmengine's description of the starting weights, which `init_weights` applies.
    """

    def __init__(
        self,
        backbone: Part,
        head: Part,
        mean_pooling: bool = False,
        init: str | None = None,
        norm_eps: float | None = None,
        data_preprocessor: Part | None = None,
        init_cfg: InitConfig = None,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        self.backbone = build_backbone(backbone)
        self.mean_pooling = mean_pooling
        width = self.backbone.out_channels
        if mean_pooling:
            self.backbone.require_levels("mean_pooling=True")
            width += self.backbone.level_channels[-1]
        self.head = build_part(head, type="ClassificationHead", in_channels=width)
        self.calibration: Calibration | None = None  # measured when training ends
        apply_recipe(self, init, norm_eps)

    def classify(self, encoding: Encoding) -> Tensor:
        """The (B, classes) logits of what the backbone returned."""
        return self.head(self._features(encoding))

    def embed(self, batch: Batch) -> Tensor:
        """The (B, C) features that the head reads, for a preprocessed batch."""
        return self._features(self.backbone(batch["points"]))

    def _features(self, encoding: Encoding) -> Tensor:
        if not self.mean_pooling:
            return encoding.pooled
        return torch.cat([encoding.pooled, encoding.levels[-1].features.mean(1)], 1)

    def logits(self, batch: Batch) -> Tensor:
        return self.classify(self.backbone(batch["points"]))

    def assess(self, batch: Batch) -> Assessment:
        """The calibrated logits of a preprocessed batch, and how novel each cloud is."""
        logits = self.logits(batch)
        if self.calibration is None:
            return Assessment(logits)
        return self.calibration(logits, batch["points"])

    def predict(self, batch: Batch) -> list[dict[str, Tensor]]:
        answers = self.assess(batch)._asdict()
        columns = {name: values for name, values in answers.items() if values is not None}
        rows = zip(*columns.values(), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def losses(self, batch: Batch, smoothed: bool = True) -> Tensor:
        encoding = self.backbone(batch["points"])
        return self.head.losses(self.classify(encoding), batch, smoothed) + encoding.penalty

    def check_dataset(self, metainfo: dict[str, Any]) -> None:
        found, wanted = self.head.num_classes, len(metainfo["classes"])
        require(
            found == wanted,
            f"the config's head has num_classes={found}, but the dataset has {wanted} classes",
        )
