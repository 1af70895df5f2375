from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...errors import require
from ..initialization import InitConfig, Initializable
from ..layers import Encoding, one_hot
from ..parts import Part, accepted_by, build_part
from ..published import Layout


class Backbone(Initializable):
    """The one contract: (B, N, in_channels) clouds, xyz first and of any N, to an `Encoding`.

    A subclass writes `encode`, and states the widths of what it returns.

    Args:
        in_channels: The width of a point, xyz included.
        out_channels: The width of `Encoding.pooled`.
        level_channels: The width of each of `Encoding.levels`, finest first. A backbone without
            levels can classify, but not segment or serve `mean_pooling`.
        min_points: The fewest points that a cloud may have.
        num_categories: If positive, `encode` gets each cloud's category too, one-hot, as so many
            further channels of every point. A segmenter fills this in for any subclass whose
            constructor names it.
        init_cfg: mmengine's description of the starting weights, which `init_weights` applies.
    """

    is_frozen = False
    exportable = True  # whether the same operations run for every cloud of one size

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        level_channels: Sequence[int] = (),
        min_points: int = 1,
        num_categories: int = 0,
        init_cfg: InitConfig = None,
    ) -> None:
        super().__init__(init_cfg)
        require(in_channels >= 3, f"in_channels counts xyz too, so it cannot be {in_channels}")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.level_channels = list(level_channels)
        self.min_points, self.num_categories = min_points, num_categories

    def encode(self, cloud: Tensor) -> Encoding:
        """Encode (B, N, in_channels + num_categories) clouds, whose shape has been checked."""
        raise NotImplementedError

    def published_layouts(self) -> list[Layout]:
        """How published checkpoints name this network's tensors, for `adaptpoint convert`."""
        return []

    def freeze(self) -> None:
        """Keep the weights and the norms' statistics as they are, even while a model trains."""
        self.is_frozen = True
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "Backbone":
        return super().train(mode and not self.is_frozen)

    def check(self, shape: tuple[int, ...]) -> None:
        """Raise `InputError` unless clouds of this (B, N, C) shape can be encoded."""
        name = type(self).__name__
        require(
            len(shape) == 3 and shape[2] == self.in_channels,
            f"{name} has in_channels={self.in_channels}, but the clouds have shape {tuple(shape)}",
        )
        require(
            shape[1] >= self.min_points,
            f"{name} needs at least {self.min_points} points, but the clouds have {shape[1]}",
        )

    def require_levels(self, purpose: str) -> None:
        """Raise `InputError`, naming the `purpose`, unless there are per-point features."""
        require(
            self.level_channels,
            f"{purpose} needs features for single points, but {type(self).__name__} has only "
            "those of the whole cloud",
        )

    def forward(self, cloud: Tensor, categories: Tensor | None = None) -> Encoding:
        """Encode (B, N, in_channels) clouds. Their (B,) `categories` count if `num_categories`."""
        self.check(cloud.shape)
        if self.num_categories:
            require(
                categories is not None,
                f"{type(self).__name__} has num_categories={self.num_categories}, but only a "
                "segmenter is given the category",
            )
            assert categories is not None
            channels = one_hot(categories, self.num_categories).to(cloud)[:, None]
            cloud = torch.cat([cloud, channels.expand(-1, cloud.shape[1], -1)], -1)
        return self.encode(cloud)


def build_backbone(backbone: Part, **offered: int) -> Backbone:
    """Build a config, with those `offered` arguments that its type takes, or pass a module on."""
    built: nn.Module = build_part(backbone, **accepted_by(backbone, **offered))
    require(
        isinstance(built, Backbone),
        f"{type(built).__name__} is no backbone: subclass adaptpoint.models.Backbone",
    )
    assert isinstance(built, Backbone)
    return built
