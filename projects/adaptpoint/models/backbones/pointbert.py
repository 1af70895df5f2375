"""Point-BERT (Yu et al. 2022), as its part segmenter has it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...errors import require
from ...registry import MODELS
from ..decoders import Decoder
from ..layers import (
    LEAKY,
    Encoding,
    Level,
    Linear,
    Pyramid,
    Upsampling,
    edge_differences,
    nearest,
    project_ends,
    with_category,
)
from ..published import Layout, Rule, heads, rules
from .pointmae import PointMAE, transformer_rules


@MODELS.register_module()
class PointBERT(PointMAE):
    """`PointMAE`'s transformer with a class token, on patches that are embedded 256 wide.

    Args:
        in_channels: The width of a point, xyz included.
        width: That of a token.
        depth: The number of blocks, at least three.
        options: The other arguments of `PointMAE`.
    """

    patch_channels = 256

    def __init__(
        self, in_channels: int = 3, width: int = 384, depth: int = 12, **options: Any
    ) -> None:
        require(depth >= 3, f"PointBERT taps three blocks, so its depth cannot be {depth}")
        super().__init__(in_channels, width, depth, **options)
        self.widen = Linear(self.patch_channels, width)
        self.class_token = nn.Parameter(torch.zeros(width))  # a vector, to get no weight decay
        self.class_position = nn.Parameter(torch.randn(1, width))

    def transform(self, tokens: Tensor, position: Tensor) -> Tensor:
        batch = tokens.shape[0]
        tokens = torch.cat([self.class_token.expand(batch, 1, -1), self.widen(tokens)], 1)
        position = torch.cat([self.class_position.expand(batch, 1, -1), position], 1)
        return super().transform(tokens, position)[:, 1:]

    def published_layouts(self) -> list[Layout]:
        encoder = [
            *transformer_rules(),
            Rule("reduce_dim", "backbone.widen"),
            Rule("cls_token", "backbone.class_token"),
            Rule("cls_pos", "backbone.class_position"),
        ]
        head = [
            *rules.upsampling("propagation_2", "head.decoder.to_coarse"),
            *rules.upsampling("propagation_1", "head.decoder.to_fine"),
            *rules.upsampling("propagation_0", "head.decoder.to_cloud"),
            *_refinement_rules("dgcnn_pro_2", "head.decoder.refine_coarse"),
            *_refinement_rules("dgcnn_pro_1", "head.decoder.refine_fine"),
            *heads.PROPAGATION_HEAD,
        ]
        pretraining = Rule(r"mask_token|(?:lm_head|cls_head)\..*", None)
        pretrained = [
            *rules.under(r"transformer_q\.", [*encoder, pretraining]),
            Rule(r"(?!transformer_q\b).+", None),
        ]
        return [
            Layout("part segmentation", encoder + head),
            Layout("pretrained encoder", pretrained, backbone_only=True),
        ]


class GroupEdgeConv(nn.Module):
    """max over a point's four nearest of one layer on [fⱼ − fᵢ, fᵢ], with a group norm."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * in_channels, out_channels, bias=False)
        self.norm = nn.GroupNorm(4, out_channels)

    def forward(self, level: Level, centers: Level) -> Level:
        """The `centers` with new features, from their neighbours in `level`."""
        index = nearest(level.xyz, 4, centers.xyz)
        ends = project_ends(self.linear.weight, level.features, centers.features)
        edges = self.norm(edge_differences(*ends, index).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return Level(centers.xyz, F.leaky_relu(edges.max(2).values, LEAKY))


class Refinement(nn.Module):
    """Updates a fine level from a coarse one of the same `width`, and then from itself."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.across, self.within = GroupEdgeConv(width, 512), GroupEdgeConv(512, width)

    def forward(self, fine: Level, coarse: Level) -> Level:
        updated = self.across(coarse, fine)
        return self.within(updated, updated)


@MODELS.register_module()
class PointBERTDecoder(Decoder):
    """Brings a transformer's three taps to every point, by way of two samples of the cloud.

    The earliest tap starts the larger sample, the second the smaller, and the last refines that.
    The category joins the last step.

    Args:
        level_channels: The last is the width of the three taps together.
        category_channels: The width of the category's features.
        centers: The sizes of the two samples, the larger first.
    """

    joins_context = True

    def __init__(
        self,
        level_channels: Sequence[int],
        category_channels: int,
        centers: Sequence[int] = (512, 256),
    ) -> None:
        require(level_channels[-1] % 3 == 0, "PointBERTDecoder needs a backbone with three taps")
        width = level_channels[-1] // 3
        super().__init__(width)
        self.to_coarse = Upsampling(3, width, (4 * width, width))
        self.to_fine = Upsampling(3, width, (4 * width, width))
        self.refine_coarse, self.refine_fine = Refinement(width), Refinement(width)
        self.to_cloud = Upsampling(category_channels + 3, width, (4 * width, width))
        self.centers = centers

    def forward(self, encoding: Encoding, xyz: Tensor, category: Tensor) -> Tensor:
        patches, taps = encoding.levels[-1]
        early, middle, late = (Level(patches, tap) for tap in taps.chunk(3, -1))
        _, fine_xyz, coarse_xyz = Pyramid(xyz, self.centers).xyz
        coarse = self.refine_coarse(self.to_coarse(Level(coarse_xyz, coarse_xyz), middle), late)
        fine = self.refine_fine(self.to_fine(Level(fine_xyz, fine_xyz), early), coarse)
        return self.to_cloud(with_category(xyz, category), fine).features


def _refinement_rules(stem: str, target: str) -> list[Rule]:
    return [
        *rules.pair(rf"{stem}\.layer1", f"{target}.across"),
        *rules.pair(rf"{stem}\.layer2", f"{target}.within"),
    ]
