"""The convolutional occupancy network (Peng et al. 2020), as IF-Defense uses it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...batch import Batch, xyz_of
from ...errors import require
from ...geometry import frames
from ...geometry.draws import Draws
from ...registry import MODELS
from ..layers import Linear
from .base import Restorer
from .planes import Cells, PlaneUNet, sample_planes

HALF_SIDE = 0.45  # of the box that a shape is fitted into
_INPUT_NOISE = 0.005


class _Residual(nn.Module):
    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.first, self.second = Linear(in_channels, width), Linear(width, width)
        self.shortcut = nn.Identity() if in_channels == width else Linear(in_channels, width, False)
        nn.init.zeros_(self.second.weight)

    def forward(self, values: Tensor) -> Tensor:
        return self.shortcut(values) + self.second(self.first(values.relu()).relu_())


@MODELS.register_module()
class OccupancyNetwork(Restorer):
    """IF-Defense's network: from points on a shape, it tells which places lie inside the shape.

    It trains on `queries`, (B, Q, 3) places, and `inside`, their (B, Q) answers.

    Args:
        input_points: How many of a cloud's points it reads.
        resolution: The cells along a side of its three planes.
        width: That of the planes, and of the layers before and after them.
        blocks: The residual blocks of the encoder, and of the decoder.
        filters, depth: The U-Net's first width, and its number of resolutions.
        queries: How many of a shape's queries a training step takes.
        turn: Whether training turns the shapes about the up axis.
        **options: Those of `TaskModel`.
    """

    defense = "if-defense"

    def __init__(
        self,
        input_points: int = 600,
        resolution: int = 64,
        width: int = 32,
        blocks: int = 5,
        filters: int = 32,
        depth: int = 4,
        queries: int = 2048,
        turn: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        require(
            min(input_points, resolution - 1, width, blocks, filters, depth, queries) > 0
            and resolution % 2 ** (depth - 1) == 0,
            "OccupancyNetwork needs positive sizes, and a resolution that halves depth - 1 times",
        )
        self.input_points, self.resolution = input_points, resolution
        self.queries, self.turn = queries, turn
        self.point_stem = Linear(3, 2 * width)
        self.encoder = nn.ModuleList(_Residual(2 * width, width) for _ in range(blocks))
        self.to_planes = Linear(width, width)
        self.unet = PlaneUNet(width, filters, depth)
        self.query_stem = Linear(3, width)
        self.conditions = nn.ModuleList(Linear(width, width) for _ in range(blocks))
        self.decoder = nn.ModuleList(_Residual(width, width) for _ in range(blocks))
        self.output = Linear(width, 1)

    @staticmethod
    def frame(xyz: Tensor) -> tuple[Tensor, Tensor]:
        """The (B, 1, 3) origin and (B, 1, 1) unit that fit (B, N, 3) clouds into its box."""
        low, high = xyz.amin(1, keepdim=True), xyz.amax(1, keepdim=True)
        side = (high - low).amax(2, keepdim=True).clamp_min(1e-12)
        return (low + high) / 2, side / (2 * HALF_SIDE)

    def encode(self, xyz: Tensor) -> Tensor:
        """The planes of (B, N, 3) clouds in the box, from their first `input_points`."""
        xyz = xyz[:, : self.input_points]
        cells = Cells(xyz, self.resolution)
        features = self.encoder[0](self.point_stem(xyz))
        for block in self.encoder[1:]:
            features = block(torch.cat([features, cells.maxima(features)], 2))
        return self.unet(cells.planes(self.to_planes(features)), self.resolution)

    def decode(self, planes: Tensor, places: Tensor) -> Tensor:
        """The (B, M) logits of (B, M, 3) places in the box being inside."""
        sampled, features = sample_planes(planes, places, self.resolution), self.query_stem(places)
        for condition, block in zip(self.conditions, self.decoder, strict=True):
            features = block(features + condition(sampled))
        return self.output(features.relu())[..., 0]

    def logits(self, batch: Batch) -> Tensor:
        xyz = xyz_of(batch)
        origin, unit = self.frame(xyz)
        xyz, queries = (xyz - origin) / unit, (batch["queries"] - origin) / unit
        if self.training:
            xyz = xyz + Draws(xyz).normal(*xyz.shape, deviation=_INPUT_NOISE)
        return self.decode(self.encode(xyz), queries)

    def losses(self, batch: Batch, smoothed: bool = True) -> Tensor:
        batch = self._varied(batch) if self.training else batch
        logits, inside = self.logits(batch).float(), batch["inside"].float()
        return F.binary_cross_entropy_with_logits(logits, inside, reduction="none").mean(1)

    def _varied(self, batch: Batch) -> Batch:
        """Not a transform, as those would move the points away from their queries."""
        xyz, draws = xyz_of(batch), Draws(batch["points"])
        chosen = draws.permutations(batch["queries"].shape[1])[: self.queries]
        xyz, queries = xyz[:, draws.permutations(xyz.shape[1])], batch["queries"][:, chosen]
        if self.turn:
            angles = torch.zeros_like(xyz[:, 0])
            angles[:, frames.UP] = draws.within(len(xyz), limit=torch.pi)
            xyz, queries = frames.rotate(xyz, angles), frames.rotate(queries, angles)
        return {"points": xyz, "queries": queries, "inside": batch["inside"][:, chosen]}

    def predict(self, batch: Batch) -> list[dict[str, Tensor]]:
        said, inside = self.logits(batch) > 0, batch["inside"]
        overlaps = (said & inside).sum(1) / (said | inside).sum(1).clamp_min(1)
        return [{"IoU": overlap} for overlap in overlaps]

    def check_dataset(self, metainfo: dict[str, Any]) -> None:
        require(
            metainfo.get("has_insides"),
            f"{metainfo['name']} has points alone, but an occupancy network learns from solids: "
            "MeshFolder or SyntheticSolids",
        )
