"""The sample-adaptive imitator (section 3.1 of the paper)."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from ...errors import require
from ...geometry.deformation import Deformation, Warp, random_warp
from ...geometry.draws import Draws
from ...registry import MODELS
from ..initialization import InitConfig, Initializable
from ..published import Layout, Rule, rules
from .controllers import DeformationController, MaskController
from .extractor import FeatureExtractor


class Imitation(NamedTuple):
    """A corrupted batch, and the steps that made it."""

    xyz: Tensor  # (B, N, 3), with masked points at the origin
    clean: Tensor  # (B, N, 3): the input
    deformed: Tensor  # (B, N, 3): before masking
    deformation: Deformation | None  # as predicted, before parts of it are switched off at random
    keep: Tensor | None  # (B, N, 1): 0 where a point is masked, else 1
    warp: Warp | None = None  # the deformation as it was applied, for `batch.warp_clouds`
    settings: dict[str, Tensor] | None = None  # `choices`, if the fields above are draws from them

    def choices(self) -> dict[str, Tensor]:
        """What the imitator chose for each cloud, as (B,) values by name."""
        if self.settings is not None:
            return self.settings
        chosen = {} if self.keep is None else {"masked_share": 1 - self.keep.mean((1, 2))}
        if self.deformation is not None:
            chosen["deform_degrees"] = self.deformation.angles.abs().mean((1, 2)).rad2deg()
            chosen["deform_scale"] = self.deformation.scales.mean((1, 2))
            chosen["deform_shift"] = self.deformation.shifts.abs().mean((1, 2))
        return chosen


class CorruptionSimulator(nn.Module):
    """Deforms the cloud around its anchors (Eq. 7) and masks it (Eq. 8). It has no parameters.

    Args:
        bandwidth: That of the Gaussian kernel that blends the anchors' transformations.
    """

    def __init__(self, bandwidth: float = 0.5) -> None:
        super().__init__()
        self.bandwidth = bandwidth

    def forward(
        self, clean: Tensor, deformation: Deformation | None, keep: Tensor | None
    ) -> Imitation:
        xyz, warp = clean, None
        if deformation is not None:
            warp = random_warp(clean, deformation, Draws(clean), self.bandwidth)
            xyz = warp.deformed()
        return Imitation(xyz if keep is None else xyz * keep, clean, xyz, deformation, keep, warp)


@MODELS.register_module()
class Imitator(Initializable):
    """Corrupts (B, N, 3) clouds in the unit ball, each in its own way, giving an `Imitation`.

    Args:
        deformation: Whether it has a `DeformationController`.
        mask: Whether it has a `MaskController`.
        width: That of the finest features. Each of four coarser levels doubles it.
        bandwidth: That of the Gaussian kernel that blends the anchors' transformations.
        temperature: That of the mask's Gumbel-softmax.
        init_cfg: mmengine's description of the starting weights, which `init_weights` applies.
        mask_heads: Those of the mask's attention, which is the costliest part of a narrow imitator.
        deformation_options: `anchors`, `max_degrees`, `max_scale` and `max_shift`, as in
            `DeformationController`.
    """

    def __init__(
        self,
        deformation: bool = True,
        mask: bool = True,
        width: int = 64,
        bandwidth: float = 0.5,
        temperature: float = 0.1,
        init_cfg: InitConfig = None,
        mask_heads: int = 4,
        **deformation_options: Any,
    ) -> None:
        super().__init__(init_cfg)
        require(
            deformation or mask, "an imitator needs a deformation or a mask; or use a plain config"
        )
        self.feature_extractor = FeatureExtractor(width)
        widths = self.feature_extractor.widths
        self.deformation_controller = (
            DeformationController(widths[-1], **deformation_options) if deformation else None
        )
        self.mask_controller = MaskController(widths, temperature, mask_heads) if mask else None
        self.simulator = CorruptionSimulator(bandwidth)

    def forward(self, xyz: Tensor) -> Imitation:
        levels = self.feature_extractor(xyz)
        deformation = self.deformation_controller(levels) if self.deformation_controller else None
        keep = self.mask_controller(levels) if self.mask_controller else None
        return self.simulator(xyz, deformation, keep)

    def published_layouts(self) -> list[Layout]:
        """For the `generator` entry of the authors' checkpoints."""
        stage, grouper = "feature_extractor.stages.{0}", r"pointset_grouper_list\.(\d)"
        found = [
            *rules.pair(r"embedding\.net", "feature_extractor.stem"),
            *rules.pair(r"extract_feat_list\.(\d)\.net", f"{stage}.widen"),
            Rule(rf"{grouper}\.affine_alpha", f"{stage}.gain"),
            Rule(rf"{grouper}\.affine_beta", f"{stage}.shift"),
            *_interaction_rules(r"head\.anchor_selfattention", "deformation_controller"),
            *rules.pair(r"head\.global_layer", "deformation_controller.summary"),
            *rules.pair(r"head\.prob_head", "deformation_controller.prediction"),
            *_interaction_rules("localfeat_mask_selfattention", "mask_controller"),
            *rules.pair("extract_local_feat_masking", "mask_controller.local"),
            *rules.pair("extract_global_feat_masking", "mask_controller.summary"),
            *rules.pair("fuse_masking", "mask_controller.prediction"),
        ]
        for step, layer in enumerate(reversed(rules.each("mask_controller.decoder", 4))):
            found += rules.pair(rf"decode_list\.{step}\.fuse\.net", layer)
        return [Layout("AdaptPoint", rules.under(r"predict_prob_layer\.", found))]


def _interaction_rules(stem: str, controller: str) -> list[Rule]:
    return [
        Rule(rf"{stem}\.to_qkv", f"{controller}.interaction.qkv"),
        *rules.pair(rf"{stem}\.pos_embedding", f"{controller}.interaction.position"),
        *rules.pair(rf"{stem}\.res", f"{controller}.interaction.output"),
    ]
