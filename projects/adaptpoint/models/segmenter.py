from typing import Any

from torch import Tensor, nn

from ..batch import Batch, xyz_of
from ..errors import require
from ..registry import MODELS
from .backbones.base import Encoding, build_backbone
from .initialization import InitConfig, apply_recipe
from .parts import Part, build_part
from .task import TaskModel


@MODELS.register_module()
class PartSegmenter(TaskModel):
    """Maps (B, N, C) clouds to (B, N, parts) logits. `label`, each cloud's category, is an input.

    Args:
        backbone: A `Backbone` with levels, or its config. If its constructor names
            `num_categories`, it is given the head's `num_classes`, and so reads the category.
        head: A `PartHead`, or a config, by default of a `DecoderPartHead`. The config is given
            `in_channels` and `level_channels`.
        data_preprocessor: A `CloudPreprocessor`, or its options.
        init, norm_eps, init_cfg: As in `Classifier`.
    """

    segments = True

    def __init__(
        self,
        backbone: Part,
        head: Part,
        data_preprocessor: Part | None = None,
        init: str | None = None,
        norm_eps: float | None = None,
        init_cfg: InitConfig = None,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        require(
            not self.data_preprocessor.defenses,
            "defenses remove points, so they suit classifiers only",
        )
        head_options: Any = vars(head) if isinstance(head, nn.Module) else head
        self.backbone = build_backbone(backbone, num_categories=head_options.get("num_classes"))
        self.backbone.require_levels("segmentation")
        self.head = build_part(
            head,
            type="DecoderPartHead",
            in_channels=self.backbone.out_channels,
            level_channels=self.backbone.level_channels,
        )
        apply_recipe(self, init, norm_eps)

    def logits(self, batch: Batch) -> Tensor:
        return self.head(self._encode(batch), xyz_of(batch), batch["label"])

    def losses(self, batch: Batch, smoothed: bool = True) -> Tensor:
        encoding = self._encode(batch)
        logits = self.head(encoding, xyz_of(batch), batch["label"])
        return self.head.losses(logits, batch, smoothed) + encoding.penalty

    def _encode(self, batch: Batch) -> Encoding:
        require("label" in batch, "a segmenter needs each cloud's category, as `label`")
        if self.backbone.num_categories:
            return self.backbone(batch["points"], batch["label"])
        return self.backbone(batch["points"])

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
