from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...errors import require
from ...registry import MODELS
from ..decoders import Decoder
from ..initialization import InitConfig
from ..layers import (
    ContextDense,
    Dense,
    Level,
    Pyramid,
    SetAbstraction,
    Upsampling,
    dense_stack,
    pool_cloud,
    unstack,
    with_category,
)
from ..published import Layout, Rule, heads, rules
from .base import Backbone, Encoding

# For each level, its scales: radius, points in a ball, widths.
_GROUPINGS = {
    "ssg": ([(0.2, 32, (64, 64, 128))], [(0.4, 64, (128, 128, 256))]),
    "msg": (
        [(0.1, 16, (32, 32, 64)), (0.2, 32, (64, 64, 128)), (0.4, 128, (64, 96, 128))],
        [(0.2, 32, (64, 64, 128)), (0.4, 64, (128, 128, 256)), (0.8, 128, (128, 128, 256))],
    ),
    "msg_parts": (
        [(0.1, 32, (32, 32, 64)), (0.2, 64, (64, 64, 128)), (0.4, 128, (64, 96, 128))],
        [(0.4, 64, (128, 128, 256)), (0.8, 128, (128, 196, 256))],
    ),
}


@MODELS.register_module()
class PointNet2(Backbone):
    """PointNet++ (Qi et al. 2017): two levels of MLPs over balls, and one over all that is left.

    Args:
        in_channels: The width of a point, xyz included.
        grouping: "ssg" for one radius on each level, "msg" for three, and "msg_parts" for the
            segmenter's three and two.
        centers: The two levels' point counts. None takes a half and an eighth of the cloud.
        absolute_xyz: Whether the first level reads xyz, beside the offsets and the other channels.
        bias: Whether the layers have biases.
        init_cfg: As in `Backbone`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        grouping: str = "ssg",
        centers: Sequence[int] | None = None,
        absolute_xyz: bool = True,
        bias: bool = False,
        init_cfg: InitConfig = None,
    ) -> None:
        require(
            grouping in _GROUPINGS,
            f"grouping must be one of {', '.join(_GROUPINGS)}, not {grouping!r}",
        )
        levels = _GROUPINGS[grouping]
        widths = [sum(scale[2][-1] for scale in scales) for scales in levels]
        super().__init__(in_channels, 1024, [in_channels, *widths], init_cfg=init_cfg)
        self.centers, self.first_feature = centers, 0 if absolute_xyz else 3
        self.stages = nn.ModuleList(
            nn.ModuleList(
                SetAbstraction(width, mlp, radius, k, bias=bias) for radius, k, mlp in scales
            )
            for width, scales in zip(
                [in_channels - self.first_feature, widths[0]], levels, strict=True
            )
        )
        self.summary = dense_stack([3 + widths[-1], 256, 512, 1024], bias=bias)

    def encode(self, cloud: Tensor) -> Encoding:
        counts = self.centers or [max(1, cloud.shape[1] // step) for step in (2, 8)]
        pyramid = Pyramid(cloud[..., :3], counts)
        levels = [Level(pyramid.xyz[0], cloud)]
        features = (
            cloud[..., self.first_feature :] if self.in_channels > self.first_feature else None
        )
        for scales, centers in zip(self.stages, pyramid.xyz[1:], strict=True):
            features = torch.cat(
                [scale(levels[-1].xyz, features, centers) for scale in scales.children()], -1
            )
            levels.append(Level(centers, features))
        return Encoding(pool_cloud(unstack(self.summary), torch.cat(levels[-1], -1)), levels)

    def published_layouts(self) -> list[Layout]:
        return [
            Layout("ModelNet-C", _modelnet_c_rules()),
            Layout("OpenPoints", _openpoints_rules()),
            Layout("part segmentation", _segmenter_rules()),
        ]


@MODELS.register_module()
class PointNet2Decoder(Decoder):
    """PointNet++'s three steps up, giving 128 features for each point.

    The first reads the pooled features, and the last the category and xyz.

    Args:
        in_channels: The width of the pooled features.
        level_channels: The widths of the backbone's three levels, finest first.
        category_channels: The width of the category's features.
    """

    joins_context = True

    def __init__(
        self, in_channels: int, level_channels: Sequence[int], category_channels: int
    ) -> None:
        super().__init__(128)
        require(len(level_channels) == 3, "PointNet2Decoder needs a backbone with three levels")
        fine, middle, coarse = level_channels
        self.fusion = ContextDense(coarse, in_channels, 256, bias=True)
        self.coarse = Dense(256, 256, bias=True)
        self.middle = Upsampling(middle, 256, (256, 128))
        self.fine = Upsampling(category_channels + 3 + fine, 128, (128, 128))

    def forward(self, encoding: Encoding, xyz: Tensor, category: Tensor) -> Tensor:
        fine, middle, coarse = encoding.levels
        decoded = Level(coarse.xyz, self.coarse(self.fusion(coarse.features, encoding.pooled)))
        decoded = self.middle(middle, decoded)
        skipped = torch.cat([with_category(fine.xyz, category).features, fine.features], -1)
        return self.fine(Level(fine.xyz, skipped), decoded).features


def _modelnet_c_rules() -> list[Rule]:
    def layer(stem: str, target: str) -> list[Rule]:
        return rules.under(
            rf"model\.SA_modules\.{stem}\.", rules.dense("conv", r"normlayer\.bn", target)
        )

    return [
        *layer(r"([01])\.mlps\.(\d)\.layer(\d)", "backbone.stages.{0}.{1}.layers.{2}"),
        *layer(r"2\.mlps\.0\.layer(\d)", "backbone.summary.{0}"),
        *heads.MODELNET_C_HEAD,
    ]


def _openpoints_rules() -> list[Rule]:
    layer = r"encoder\.SA_modules\.{}\.local_aggregations\.0\.SA_CONFIG_operator\.convs\.(\d)"
    return [
        *rules.pair(layer.format("([01])"), "backbone.stages.{0}.0.layers.{1}"),
        *rules.pair(layer.format(2), "backbone.summary.{0}"),
        *heads.OPENPOINTS_HEAD,
    ]


def _segmenter_rules() -> list[Rule]:
    def offsets_first(weight: Tensor) -> Tensor:
        return weight.roll(3, 1)

    found = []
    for level in range(2):
        for layer in range(3):
            found += rules.dense(
                rf"sa{level + 1}\.conv_blocks\.(\d)\.{layer}",
                rf"sa{level + 1}\.bn_blocks\.(\d)\.{layer}",
                f"backbone.stages.{level}.{{0}}.layers.{layer}",
                offsets_first if layer == 0 else None,
            )
    return [
        *found,
        *rules.listed("sa3", r"(\d)", "backbone.summary.{0}"),
        *rules.listed("fp3", 0, "head.decoder.fusion"),
        *rules.listed("fp3", 1, "head.decoder.coarse"),
        *rules.upsampling("fp2", "head.decoder.middle"),
        *rules.upsampling("fp1", "head.decoder.fine"),
        *heads.PROPAGATION_HEAD,
    ]
