from typing import Any

from torch import Tensor, nn

from ...errors import require
from ...ops import farthest_point_sample, gather
from ...registry import MODELS
from ..layers import Linear, SetAbstraction, dense_stack
from .base import PointRestorer

_PATCH_SIZE = 0.15  # the unit of offsets, in and out


@MODELS.register_module()
class PatchAutoEncoder(PointRestorer):
    """SOR-AE's network: it squeezes each patch of a cloud into a short code, and draws it anew.

    The published comparison does not describe its auto-encoder, so this is a variant of our own.

    Args:
        patches: How many, around farthest-point picks.
        patch_points: How many of a pick's nearest points the encoder reads.
        code: The numbers that are kept of a patch, besides its place.
        drawn_points: How many points the decoder draws for a patch.
        width: That of the hidden layers.
        **options: Those of `TaskModel`.
    """

    defense = "sor-ae"

    def __init__(
        self,
        patches: int = 128,
        patch_points: int = 16,
        code: int = 12,
        drawn_points: int = 8,
        width: int = 128,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        require(
            min(patches, patch_points, code, drawn_points, width // 4) > 0,
            "PatchAutoEncoder needs positive sizes, and a width of 4 or more",
        )
        self.patches = patches
        self.encoder = SetAbstraction(0, [width // 4, width], None, patch_points, _PATCH_SIZE)
        self.bottleneck = Linear(width, code)
        self.decoder = nn.Sequential(
            *dense_stack([code, width, width]), Linear(width, 3 * drawn_points)
        )

    def restore(self, xyz: Tensor) -> Tensor:
        centers = gather(xyz, farthest_point_sample(xyz, self.patches))
        codes = self.bottleneck(self.encoder(xyz, None, centers))
        offsets = self.decoder(codes).float().unflatten(2, (-1, 3))
        return (centers[:, :, None] + _PATCH_SIZE * offsets).transpose(1, 2).flatten(1, 2)
