"""The sample-adaptive imitator (section 3.1 of the paper)."""

from typing import Any, NamedTuple

from torch import Tensor, nn

from ...errors import require
from ...geometry.deformation import Deformation, Warp, random_warp
from ...geometry.draws import Draws
from ...registry import MODELS
from .controllers import DeformationController, MaskController
from .extractor import FeatureExtractor


class Imitation(NamedTuple):
    xyz: Tensor  # (B, N, 3), with masked points at the origin
    clean: Tensor  # the input
    deformed: Tensor  # before masking
    deformation: Deformation | None  # as predicted, before parts of it are switched off at random
    keep: Tensor | None  # (B, N, 1)
    warp: Warp | None = None  # the deformation as it was applied, for `batch.warp_clouds`


class CorruptionSimulator(nn.Module):
    """Deforms the cloud around its anchors (Eq. 7) and masks it (Eq. 8). It has no parameters."""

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
class Imitator(nn.Module):
    """Corrupts (B, N, 3) clouds in the unit ball, each in its own way.

    `deformation` and `mask` switch the two controllers. Other options go to the
    `DeformationController`.
    """

    def __init__(
        self,
        deformation: bool = True,
        mask: bool = True,
        width: int = 64,
        bandwidth: float = 0.5,
        temperature: float = 0.1,
        **deformation_options: Any,
    ) -> None:
        super().__init__()
        require(
            deformation or mask, "an imitator needs a deformation or a mask; or use a plain config"
        )
        self.feature_extractor = FeatureExtractor(width)
        widths = self.feature_extractor.widths
        self.deformation_controller = (
            DeformationController(widths[-1], **deformation_options) if deformation else None
        )
        self.mask_controller = MaskController(widths, temperature) if mask else None
        self.simulator = CorruptionSimulator(bandwidth)

    def forward(self, xyz: Tensor) -> Imitation:
        levels = self.feature_extractor(xyz)
        deformation = self.deformation_controller(levels) if self.deformation_controller else None
        keep = self.mask_controller(levels) if self.mask_controller else None
        return self.simulator(xyz, deformation, keep)
