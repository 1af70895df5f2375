from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from ...errors import require
from ..layers import Level


class Encoding(NamedTuple):
    pooled: Tensor  # (B, out_channels): the whole cloud
    levels: list[Level]  # per-point features, finest first
    penalty: Tensor | float = 0  # (B,): the backbone's own term of the training loss


class Backbone(nn.Module):
    """The one contract: (B, N, in_channels) clouds, xyz first and of any N, to an `Encoding`.

    A subclass writes `encode`, and states the widths of what it returns.
    """

    exportable = True  # whether the same operations run for every cloud of one size

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        level_channels: Sequence[int],
        min_points: int = 1,
    ) -> None:
        super().__init__()
        self.level_channels = list(level_channels)
        require(in_channels >= 3, f"in_channels counts xyz too, so it cannot be {in_channels}")
        self.in_channels, self.out_channels, self.min_points = in_channels, out_channels, min_points

    def encode(self, cloud: Tensor) -> Encoding:
        raise NotImplementedError

    def check(self, shape: tuple[int, ...]) -> None:
        name = type(self).__name__
        require(
            len(shape) == 3 and shape[2] == self.in_channels,
            f"{name} has in_channels={self.in_channels}, but the clouds have shape {tuple(shape)}",
        )
        require(
            shape[1] >= self.min_points,
            f"{name} needs at least {self.min_points} points, but the clouds have {shape[1]}",
        )

    def forward(self, cloud: Tensor) -> Encoding:
        self.check(cloud.shape)
        return self.encode(cloud)
