from typing import Any

from torch import Tensor

from ..batch import Batch, xyz_of
from ..errors import require
from ..registry import MODELS
from .task import ModelConfig, TaskModel


@MODELS.register_module()
class PartSegmenter(TaskModel):
    """Labels each point with a part. A batch's `label`, the cloud's category, is an input."""

    segments = True

    def __init__(
        self, backbone: ModelConfig, head: ModelConfig, data_preprocessor: ModelConfig | None = None
    ) -> None:
        super().__init__(data_preprocessor)
        require(
            not self.data_preprocessor.defenses,
            "defenses remove points, so they suit classifiers only",
        )
        self.backbone = MODELS.build(backbone)
        widths = {
            "in_channels": self.backbone.out_channels,
            "level_channels": self.backbone.level_channels,
        }
        self.head = MODELS.build({"type": "DecoderPartHead", **widths, **head})

    def logits(self, batch: Batch) -> Tensor:
        return self.head(self.backbone(batch["points"]), xyz_of(batch), batch["label"])

    def losses(self, batch: Batch, smoothed: bool = True) -> Tensor:
        encoding = self.backbone(batch["points"])
        logits = self.head(encoding, xyz_of(batch), batch["label"])
        return self.head.losses(logits, batch, smoothed) + encoding.penalty

    def predict(self, batch: Batch) -> list[dict[str, Tensor]]:
        """With the true parts, if known, since preprocessing may have selected points."""
        predictions = super().predict(batch)
        for prediction, parts in zip(predictions, batch.get("part", ()), strict=False):
            prediction["part"] = parts
        return predictions

    def check_dataset(self, metainfo: dict[str, Any]) -> None:
        require("parts" in metainfo, f"{metainfo['name']} has no part labels")
        found = (self.head.num_classes, self.head.num_parts)
        wanted = (len(metainfo["classes"]), len(metainfo["parts"]))
        require(
            found == wanted,
            f"the config's head has (classes, parts) {found}, but the dataset {wanted}",
        )
