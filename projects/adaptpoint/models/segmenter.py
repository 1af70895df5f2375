from typing import Any

from torch import Tensor, nn

from ..batch import Batch, take_points, with_xyz, xyz_of
from ..errors import require
from ..geometry.draws import Draws
from ..geometry.frames import unit_ball_frame
from ..ops import without_autocast
from ..pipelines import Steps, compose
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
        sampling: Transforms that pick the points which the backbone sees, and leave them in place.
            The sample then sets the cloud's centre and scale, and the head still labels every
            point, for which it needs a decoder such as `OffsetDecoder`.
        sample_radius: The radius to which that sample is scaled.
        loss_points: If given, training labels only so many random points of each cloud. That needs
            such a decoder too.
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
        sampling: Steps = (),
        sample_radius: float = 1,
        loss_points: int | None = None,
    ) -> None:
        super().__init__(data_preprocessor, init_cfg)
        require(sample_radius > 0, f"sample_radius must be positive, not {sample_radius}")
        require(
            loss_points is None or loss_points > 0,
            f"loss_points must be positive, not {loss_points}",
        )
        self.sampling = compose(sampling) if sampling else None
        self.sample_radius, self.loss_points = sample_radius, loss_points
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
        encoding, batch = self._encoded(batch)
        return self.head(encoding, xyz_of(batch), batch["label"])

    def losses(self, batch: Batch, smoothed: bool = True) -> Tensor:
        encoding, batch = self._encoded(batch)
        if self.loss_points:
            clouds, size, _ = batch["points"].shape
            rows = Draws(batch["points"]).permutations(size)[: self.loss_points]
            batch = take_points(batch, rows.expand(clouds, -1))
        logits = self.head(encoding, xyz_of(batch), batch["label"])
        return self.head.losses(logits, batch, smoothed) + encoding.penalty

    def _encoded(self, batch: Batch) -> tuple[Encoding, Batch]:
        """The backbone's answer, and the batch in the frame of what the backbone saw."""
        require("label" in batch, "a segmenter needs each cloud's category, as `label`")
        seen = batch
        if self.sampling is not None:
            with without_autocast(batch["points"]):
                seen = self.sampling(batch)
                center, radius = unit_ball_frame(xyz_of(seen))
                factor = self.sample_radius / radius
                seen, batch = (with_xyz(b, (xyz_of(b) - center) * factor) for b in (seen, batch))
        if self.backbone.num_categories:
            return self.backbone(seen["points"], batch["label"]), batch
        return self.backbone(seen["points"]), batch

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
