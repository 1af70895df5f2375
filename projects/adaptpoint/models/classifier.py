from typing import Any

from torch import Tensor

from ..batch import Batch
from ..errors import require
from ..registry import MODELS
from .task import ModelConfig, TaskModel


@MODELS.register_module()
class Classifier(TaskModel):
    """A head on any backbone's pooled features. Calling it maps (B, N, C) clouds to logits."""

    def __init__(
        self, backbone: ModelConfig, head: ModelConfig, data_preprocessor: ModelConfig | None = None
    ) -> None:
        super().__init__(data_preprocessor)
        self.backbone = MODELS.build(backbone)
        defaults = {"type": "ClassificationHead", "in_channels": self.backbone.out_channels}
        self.head = MODELS.build({**defaults, **head})

    def logits(self, batch: Batch) -> Tensor:
        return self.head(self.backbone(batch["points"]).pooled)

    def loss(self, batch: Batch) -> Tensor:
        return self.head.loss(self.logits(batch), batch)

    def check_dataset(self, metainfo: dict[str, Any]) -> None:
        found, wanted = self.head.num_classes, len(metainfo["classes"])
        require(
            found == wanted,
            f"the config's head has num_classes={found}, but the dataset has {wanted} classes",
        )
